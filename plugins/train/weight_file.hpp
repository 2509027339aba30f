// Whatever `weights` may name, as tensors.
#pragma once

#include <filesystem>
#include <flowrun/value.hpp>

#include "plugins/train/tensors.hpp"

namespace flowrun::train {

struct WeightFile {
  NamedTensors tensors;
  std::string checksum;

  // Known for a run and for its export.
  std::vector<std::string> classes;
  Value normalization;
  Value vocabularies;  // by field
  Value architecture;

  // `source` is a safetensors or PyTorch file, a run, one of its checkpoints, or hf:OWNER/NAME.
  static WeightFile read(const std::filesystem::path& source);
};

}  // namespace flowrun::train
