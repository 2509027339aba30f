#include "plugins/train/onnx/recorder.hpp"

#include "formats/formatted.hpp"
#include "plugins/train/onnx/operations.hpp"

namespace flowrun::train {
namespace {

thread_local OnnxRecorder* recording = nullptr;  // LibTorch's callbacks carry no state

struct RecordedArguments : at::ObserverContext {
  std::vector<c10::IValue> values;
};

std::vector<at::Tensor> tensors_among(c10::ArrayRef<c10::IValue> values) {
  std::vector<at::Tensor> tensors;
  for (const c10::IValue& value : values) {
    if (value.isTensor()) tensors.push_back(value.toTensor());
    if (value.isTensorList()) std::ranges::copy(value.toTensorVector(), std::back_inserter(tensors));
  }
  return tensors;
}

}  // namespace

OnnxRecorder::OnnxRecorder(OnnxGraph& graph, const at::Tensor& input, const std::string& name,
                           const NamedTensors& state)
    : graph_(graph) {
  define(input, name);
  // With a prefix, so that none is called as an input or an output.
  for (const auto& [key, tensor] : state) state_names_[tensor.unsafeGetTensorImpl()] = "model." + key;
  recording = this;
  handle_ = at::addThreadLocalCallback(at::RecordFunctionCallback(enter, leave)
                                           .needsInputs(true)
                                           .needsOutputs(true)
                                           .scopes({at::RecordScope::FUNCTION}));
}

const std::string& OnnxRecorder::result(const at::Tensor& tensor) const {
  if (!failure_.empty()) throw Error(failure_);
  const Variable* variable = find(tensor);
  if (variable == nullptr || variable->version != tensor._version()) {
    throw Error("it makes an output by other means than LibTorch's operations on its input");
  }
  return variable->name;
}

const OnnxRecorder::Variable* OnnxRecorder::find(const at::Tensor& tensor) const {
  const auto found = variables_.find(tensor.unsafeGetTensorImpl());
  return found == variables_.end() ? nullptr : &found->second;
}

void OnnxRecorder::define(const at::Tensor& tensor, const std::string& name) {
  variables_.insert_or_assign(tensor.unsafeGetTensorImpl(),
                              Variable{decltype(Variable::tensor)(tensor.getIntrusivePtr()), name, tensor._version()});
}

std::string OnnxRecorder::name_of(const at::Tensor& tensor) {
  if (const Variable* variable = find(tensor)) return variable->name;
  const auto named = state_names_.find(tensor.unsafeGetTensorImpl());
  const at::Tensor dense = tensor.to(at::kFloat).contiguous();
  return graph_.constant(borrow(dense), named == state_names_.end() ? "" : named->second);
}

// The operations that another one is made of are left out.
std::unique_ptr<at::ObserverContext> OnnxRecorder::enter(const at::RecordFunction& operation) {
  OnnxRecorder& self = *recording;
  if (self.inside_ || !self.failure_.empty()) return nullptr;
  bool varies = false;
  for (const at::Tensor& tensor : tensors_among(operation.inputs())) {
    const Variable* variable = self.find(tensor);
    if (variable == nullptr) continue;
    varies = true;
    if (variable->version != tensor._version()) self.failure_ = "it writes to a tensor through a view of it";
  }
  if (!varies || !self.failure_.empty()) return nullptr;
  self.inside_ = true;
  auto arguments = std::make_unique<RecordedArguments>();
  arguments->values.assign(operation.inputs().begin(), operation.inputs().end());
  return arguments;
}

void OnnxRecorder::leave(const at::RecordFunction& operation, at::ObserverContext* context) {
  if (context == nullptr) return;
  OnnxRecorder& self = *recording;
  try {
    const OnnxCall call{operation.name(), static_cast<RecordedArguments*>(context)->values,
                        tensors_among(operation.outputs()), [&](const at::Tensor& each) { return self.name_of(each); },
                        [&](const at::Tensor& each) { return self.find(each) != nullptr; }};
    const OnnxGraph::Names names = add_operation(self.graph_, call);
    for (std::size_t i = 0; i < names.size(); ++i) self.define(call.outputs.at(i), names[i]);
  } catch (const std::exception&) {
    self.failure_ = formatted("it calls {} in a way that flowrun cannot write", operation.name());
  }
  self.inside_ = false;
}

}  // namespace flowrun::train
