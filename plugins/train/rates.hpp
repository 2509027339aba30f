// The learning rate and the weight decay of each parameter, from its name.
#pragma once

#include <string>
#include <vector>

#include "plugins/train/settings.hpp"

namespace flowrun::train {

struct ParameterRates {
  double learning_rate = 0;  // before the schedule
  bool decays = true;
};

// `names` are those of all parameters, also the frozen ones, in the model's order.
ByName<ParameterRates> rates_of(const OptimizerSettings& optimizer, const std::vector<std::string>& names);

// Refuses a pattern of `freeze` or of the optimizer that matches none of them, and a `freeze` that takes all.
void require_matching_patterns(const Settings& settings, const std::vector<std::string>& names);

}  // namespace flowrun::train
