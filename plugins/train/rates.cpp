#include "plugins/train/rates.hpp"

#include "plugins/train/patterns.hpp"

namespace flowrun::train {

ByName<ParameterRates> rates_of(const OptimizerSettings& optimizer, const std::vector<std::string>& names) {
  ByName<ParameterRates> rates;
  for (const std::string& name : names) {
    double rate = optimizer.learning_rate;
    for (const auto& [pattern, own] : optimizer.learning_rates) rate = matches(pattern, name) ? own : rate;
    rates.entry(name) = {rate, !selects(optimizer.no_decay, name)};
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
}

}  // namespace flowrun::train
