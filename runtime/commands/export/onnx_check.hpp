// Has the user's Python compare an ONNX file with its trainer. python/flowrun/_onnx_check.py is what it runs.
#pragma once

#include <filesystem>
#include <flowrun/value.hpp>
#include <vector>

#include "formats/safetensors.hpp"

namespace flowrun::runtime {

// `samples` are the model's input under its name, and the trainer's outputs for it. The result has `checked`, and a
// `message` that says how closely they agree, or why that is not known. It throws if they disagree.
Value check_onnx(const std::filesystem::path& model, const std::vector<NamedTensor>& samples, int threads);

}  // namespace flowrun::runtime
