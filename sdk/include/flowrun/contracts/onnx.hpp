// An export to ONNX
#pragma once

#include <flowrun/contracts/stream.hpp>

namespace flowrun::contract {

// `flowrun export` adds these attributes to a batch of one float32 field, [B, C, H, W], and has the trainer `evaluate`
// it on the CPU. The trainer adds its outputs as usual, but computes them in float32. It also writes a model that gives
// them for a batch of any size, as docs/export.md describes.
struct OnnxExport {
  std::optional<std::string> onnx_file;  // The file to create.
  std::string onnx_input;                // The name of the batch's field, and of the model's input.
  // How the field was made from levels of 255. The model takes the levels, and does that itself.
  std::optional<Normalization> onnx_normalization;

  FLOWRUN_MEMBERS(onnx_file, onnx_input, onnx_normalization)
};

}  // namespace flowrun::contract
