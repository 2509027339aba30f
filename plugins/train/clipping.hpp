// From the sums of a step's gradients to what the optimizer gets.
#pragma once

#include <ATen/ATen.h>

#include "plugins/train/settings.hpp"

namespace flowrun::train {

// Divides the flat `gradients` by `count` and clips them, and returns their joint norm in between. Those that are not
// finite stay so, to be explained.
at::Tensor average_and_clip(const std::vector<at::Tensor>& gradients, const at::Tensor& count,
                            const Settings& settings);

}  // namespace flowrun::train
