// Adds LibTorch's operations on this thread to an ONNX graph, for as long as it lives. It follows the tensors that
// depend on the input. Any other tensor is a constant.
#pragma once

#include <ATen/record_function.h>

#include <map>

#include "formats/onnx.hpp"
#include "plugins/train/tensors.hpp"

namespace flowrun::train {

class OnnxRecorder {
 public:
  // `input` has the `name` in the graph. Constants that are in the `state` get their names from it.
  OnnxRecorder(OnnxGraph& graph, const at::Tensor& input, const std::string& name, const NamedTensors& state);
  ~OnnxRecorder() { at::removeCallback(handle_); }
  OnnxRecorder(const OnnxRecorder&) = delete;
  OnnxRecorder& operator=(const OnnxRecorder&) = delete;

  // Its name in the graph. Throws if any operation could not be added, or if none has made it.
  const std::string& result(const at::Tensor& tensor) const;

 private:
  struct Variable {
    // It keeps the address from being used again, and lets the values go.
    c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> tensor;
    std::string name;
    std::int64_t version = 0;  // a write through any view raises it
  };

  static std::unique_ptr<at::ObserverContext> enter(const at::RecordFunction& operation);
  static void leave(const at::RecordFunction& operation, at::ObserverContext* context);
  const Variable* find(const at::Tensor& tensor) const;
  void define(const at::Tensor& tensor, const std::string& name);
  std::string name_of(const at::Tensor& tensor);

  OnnxGraph& graph_;
  std::map<const c10::TensorImpl*, Variable> variables_;
  std::map<const c10::TensorImpl*, std::string> state_names_;
  std::string failure_;  // LibTorch would only log what a callback throws
  bool inside_ = false;
  at::CallbackHandle handle_;
};

}  // namespace flowrun::train
