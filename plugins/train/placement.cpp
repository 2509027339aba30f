#include "plugins/train/placement.hpp"

#include <ranges>
#include <set>

namespace flowrun::train {
namespace {

// "", "a." and "a.b." for "a.b.c".
std::vector<std::string> prefixes_of(const std::string& name) {
  std::vector<std::string> prefixes{""};
  for (std::size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) {
    prefixes.push_back(name.substr(0, dot + 1));
  }
  return prefixes;
}

}  // namespace

Placement::Placement(const Network& network, const NamedTensors& foreign) : network_(network) {
  constexpr std::size_t most_own_wrappers = 2;  // one within the other
  std::set<std::string> own_wrappers{""};
  for (const auto& [name, tensor] : state_of(network)) {
    own_[name] = tensor;
    const std::vector<std::string> prefixes = prefixes_of(name);
    // The last prefix is a single layer's, which wraps nothing.
    for (std::size_t depth = 1; depth <= most_own_wrappers && depth + 1 < prefixes.size(); ++depth) {
      own_wrappers.insert(prefixes[depth]);
    }
  }
  std::map<Wrappers, int> places{{{}, 0}};
  for (const auto& [name, tensor] : foreign) {
    for (const std::string& prefix : prefixes_of(name)) {
      const Named bare{name.substr(prefix.size()), tensor};
      const Named adopted = network.adopt(bare.first, tensor);
      for (const std::string& wrapper : own_wrappers) {
        const auto [place, values] = place_within(wrapper, bare, adopted);
        if (!place.empty() && values.sizes() == own_.at(place).sizes()) ++places[{prefix, wrapper}];
      }
    }
  }
  wrappers_ = std::ranges::min_element(places, {}, [](const auto& entry) {
                return std::pair(-entry.second, entry.first.own.size());
              })->first;
}

std::pair<std::string, at::Tensor> Placement::place(const std::string& name, const at::Tensor& tensor) const {
  const Named bare{name.substr(name.starts_with(wrappers_.foreign) ? wrappers_.foreign.size() : 0), tensor};
  return place_within(wrappers_.own, bare, network_.adopt(bare.first, tensor));
}

// A detector keeps a classifier's layers under "backbone".
Placement::Named Placement::place_within(const std::string& own_wrapper, const Named& bare,
                                         const Named& adopted) const {
  if (adopted.first.empty()) return {};
  const at::Tensor& under_own_name = adopted.first == bare.first ? adopted.second : bare.second;
  if (own_.contains(bare.first)) return {bare.first, under_own_name};
  if (own_.contains(adopted.first)) return adopted;
  for (const std::string& name : {own_wrapper + bare.first, "backbone." + bare.first}) {
    if (own_.contains(name)) return {name, under_own_name};
  }
  return {};
}

at::Tensor rows_of(const ClassRows& layout, std::int64_t classes, const std::vector<std::int64_t>& chosen) {
  std::vector<std::int64_t> rows;
  for (std::int64_t group = 0; group < layout.groups; ++group) {
    const std::int64_t first = group * (layout.leading + classes);
    for (std::int64_t row = 0; row < layout.leading; ++row) rows.push_back(first + row);
    for (const std::int64_t number : chosen) rows.push_back(first + layout.leading + number);
  }
  return at::tensor(rows, at::kLong);
}

std::vector<ClassRows> class_rows_of(const Network& network, const contract::Stream& stream) {
  std::vector<ClassRows> rows = network.class_rows();
  if (!rows.empty() || stream.task != "classification") return rows;
  const NamedTensors parameters = network.named_parameters().pairs();
  for (const auto& [name, tensor] : std::views::reverse(parameters)) {
    if (prefixes_of(name).back() != prefixes_of(parameters.back().first).back()) break;
    if (tensor.dim() == 0 || tensor.size(0) != std::ssize(stream.classes)) break;
    rows.push_back({name});
  }
  return rows;
}

}  // namespace flowrun::train
