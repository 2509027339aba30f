// The learning rate and the weight decay of each parameter, from its name.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plugins/train/settings.hpp"

namespace flowrun::train {

struct ParameterRates {
  double learning_rate = 0;  // before the schedule
  bool decays = true;
};

// `names` are those of all parameters, also the frozen ones, in the model's order. The result keeps that order.
ByName<ParameterRates> rates_of(const OptimizerSettings& optimizer, const std::vector<std::string>& names);

// Refuses a pattern of `freeze` or of the optimizer that matches none of them, a `freeze` that takes all, and a
// `layer_decay` for which they show no layers.
void require_matching_patterns(const Settings& settings, const std::vector<std::string>& names);

// For the start of a run: the layers that `layer_decay` has found, if it is set, and the lowest rate.
std::optional<std::string> layer_decay_note(const Settings& settings, const std::vector<std::string>& names);

}  // namespace flowrun::train
