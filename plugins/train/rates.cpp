#include "plugins/train/rates.hpp"

#include <cmath>

#include "plugins/train/depths.hpp"
#include "plugins/train/patterns.hpp"

namespace flowrun::train {

ByName<ParameterRates> rates_of(const OptimizerSettings& optimizer, const std::vector<std::string>& names) {
  ByName<ParameterRates> rates;
  const std::vector<int> depths =
      optimizer.layer_decay < 1 ? depths_of(names).of_names : std::vector<int>(names.size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::string& name = names[i];
    double rate = optimizer.learning_rate;
    for (const auto& [pattern, own] : optimizer.learning_rates) rate = matches(pattern, name) ? own : rate;
    rates.emplace_back(
        name, ParameterRates{rate * std::pow(optimizer.layer_decay, depths[i]), !selects(optimizer.no_decay, name)});
  }
  return rates;
}

void require_matching_patterns(const Settings& settings, const std::vector<std::string>& names) {
  for (const std::string& pattern : settings.freeze) {
    require_match("freeze", pattern.substr(pattern.starts_with('!') ? 1 : 0), names);
  }
  for (const std::string& pattern : settings.optimizer.no_decay) {
    require_match("no_decay", pattern.substr(pattern.starts_with('!') ? 1 : 0), names);
  }
  for (const auto& [pattern, rate] : settings.optimizer.learning_rates) require_match("learning_rates", pattern, names);
  if (std::ranges::all_of(names, [&](const std::string& name) { return selects(settings.freeze, name); })) {
    throw Refusal("`freeze` leaves nothing to train\n  except the head, as in freeze = [\"*\", \"!fc\"]");
  }
  if (settings.optimizer.layer_decay < 1 && depths_of(names).layers < 2) {
    throw Refusal(formatted(
        "`layer_decay` needs numbered layers, such as blocks.3, and finds none among {}\n  remove it, and set rates by "
        "name in optimizer.learning_rates",
        join_some(names, 6)));
  }
}

std::optional<std::string> layer_decay_note(const Settings& settings, const std::vector<std::string>& names) {
  if (settings.optimizer.layer_decay >= 1) return std::nullopt;
  const Depths depths = depths_of(names);
  ByName<ParameterRates> rates = rates_of(settings.optimizer, names);
  std::erase_if(rates, [&](const auto& named) { return selects(settings.freeze, named.first); });
  if (depths.blocks.empty() || rates.empty()) return std::nullopt;
  const auto lowest = std::ranges::min_element(rates, {}, [](const auto& named) { return named.second.learning_rate; });
  return printable(formatted(
      "`layer_decay` finds {} layers, with the blocks {} to {}; the lowest rate is {:.3g}, for {}", depths.layers,
      depths.blocks.front(), depths.blocks.back(), lowest->second.learning_rate, lowest->first));
}

}  // namespace flowrun::train
