// A checkpoint's weights under PyTorch's names. It loads no model, so it executes nothing of the run.
#pragma once

#include "runtime/commands/export/description.hpp"
#include "runtime/sample/record.hpp"

namespace flowrun::runtime {

// The metadata has the preprocessing of `chain`, or of the first validation chain if that is empty.
Exported export_safetensors(const Record& snapshot, const std::string& chain, const std::filesystem::path& file);

}  // namespace flowrun::runtime
