// The trainer's side of `flowrun export` to ONNX.
#pragma once

#include <flowrun/contracts/onnx.hpp>
#include <flowrun/torch/model.hpp>

#include "plugins/train/settings.hpp"

namespace flowrun::train {

// Does what the batch's contract::OnnxExport asks for, by recording the network's `predict`.
void export_onnx(Network& network, Sample& batch, const Settings& settings);

}  // namespace flowrun::train
