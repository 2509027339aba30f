// Whatever `weights` may name, as LibTorch's tensors.
#pragma once

#include "plugins/train/tensors.hpp"
#include "plugins/train/weights/contents.hpp"

namespace flowrun::train {

struct WeightFile : weights::Contents {
  NamedTensors tensors;

  static WeightFile read(const std::filesystem::path& source, const std::string& key);
};

}  // namespace flowrun::train
