// A detector's image size, batch, length of training and rates, from the data and the device.
#pragma once

#include "runtime/commands/init/recipe.hpp"

namespace flowrun::runtime {

// SSD on that backbone, or on the one that suits if it is empty.
Recipe ssd_recipe(const Circumstances& given, std::string backbone);

// All but the trainer, for a detector of PyTorch's.
Recipe pytorch_detector_recipe(const Circumstances& given);

}  // namespace flowrun::runtime
