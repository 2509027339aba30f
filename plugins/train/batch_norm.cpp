#include "plugins/train/batch_norm.hpp"

#include <ATen/record_function.h>

#include "plugins/train/batch_norm_call.hpp"
#include "plugins/train/device.hpp"

namespace flowrun::train {

SharedNorm::SharedNorm(const Replica& replica, const std::string& mode)
    : alone_{.device = replica.device}, partners_(mode == "sync" ? replica : alone_), frozen_(mode == "frozen") {}

at::Tensor SharedNorm::batch_norm(const at::Tensor& input, const BatchNormState& state, bool training, bool relu) {
  TORCH_CHECK(input.dim() >= 2 && input.size(1) == state.weight.numel() && input.is_floating_point() &&
                  input.device() == state.weight.device(),
              "BatchNorm of ", state.weight.numel(), " channels on ", state.weight.device(), " got ", input.toString(),
              " ", input.sizes());
  // So that a LayerWatch or an OnnxRecorder sees one layer, whichever way it is computed.
  at::RecordFunction record(at::RecordScope::FUNCTION);
  const std::array<c10::IValue, 7> inputs{
      input, state.weight, state.bias, state.running_mean, state.running_var, state.epsilon, relu};
  if (record.isActive()) {
    record.before("flowrun::batch_norm", c10::ArrayRef<const c10::IValue>(inputs.data(), inputs.size()));
  }

  NormCall call{apart_ ? &alone_ : &partners_,
                state,
                {{0, input.size(0), state.momentum}},
                training && !frozen_ && state.weight.requires_grad(),
                masked_,
                relu,
                before_backward_exchange};
  if (statistics && call.uses_batch && !apart_) statistics->divide(call, input, groups_);
  const auto [output, root] = is_queued(alone_) ? norm_on_device(input, call) : norm_on_cpu(input, call);
  if (exchanges() && call.uses_batch && root.defined() && root.requires_grad()) roots_.push_back(root);
  if (record.isActive()) record.setOutputs(std::vector<c10::IValue>{output});
  return output;
}

}  // namespace flowrun::train
