// The operations of the built-in vision models, as ONNX operators.
#pragma once

#include <ATen/ATen.h>
#include <ATen/core/ivalue.h>

#include <functional>

#include "formats/onnx.hpp"

namespace flowrun::train {

// A tensor `varies` if it depends on the model's input. All those are float32, and have the batch as their first axis.
struct OnnxCall {
  std::string name;  // as in "aten::conv2d"
  std::vector<c10::IValue> arguments;
  std::vector<at::Tensor> outputs;
  std::function<std::string(const at::Tensor&)> name_of;  // in the graph
  std::function<bool(const at::Tensor&)> varies;
};

// Returns the names of its outputs. Throws for any other operation, and for one that would fix the size of the batch.
OnnxGraph::Names add_operation(OnnxGraph& graph, const OnnxCall& call);

}  // namespace flowrun::train
