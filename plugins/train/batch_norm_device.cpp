// BatchNorm on the fused kernels that LibTorch has for GPUs. It never asks its device for a number.
#include <torch/csrc/autograd/custom_function.h>

#include "plugins/train/batch_norm_call.hpp"
#include "plugins/train/device.hpp"

namespace flowrun::train {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct DevicePass : torch::CustomClassHolder, NormCall {
  explicit DevicePass(const NormCall& call) : NormCall(call) {}

  at::Tensor counts;  // each partner's values in a channel
  at::Tensor mean;    // with a row for each group, if it is in groups
  at::Tensor inverse_deviation;

  static const DevicePass& in(AutogradContext* context) {
    return static_cast<const DevicePass&>(*context->saved_data["pass"].toCapsule());
  }
};

// A row for each partner: the means, the inverse deviations, and the count. They travel as a sum with zeros.
at::Tensor gather_moments(const at::Tensor& input, const DevicePass& pass) {
  const std::int64_t channels = input.size(1);
  at::Tensor rows = at::zeros({pass.partners->count, 2 * channels + 1}, pass.state.weight.options());
  if (!pass.masked) {
    const auto [mean, inverse_deviation] = at::batch_norm_stats(input, pass.state.epsilon);
    at::Tensor own = rows[pass.partners->rank];
    at::cat_out(own, {mean, inverse_deviation, at::full({1}, input.numel() / channels, own.options())});
  }
  pass.partners->sum(lend(*pass.partners, rows));
  // A partner without samples leaves zeros, which the kernel that merges the rows would divide by. With these in their
  // place, it adds 1e-9 to the sum of squares.
  rows.narrow(1, channels, channels).clamp_min_(1e-14);
  rows.select(1, 2 * channels).clamp_min_(1e-37);
  return rows;
}

// Moves the running statistics as PyTorch does, unless no partner has a sample.
void measure_batch(const at::Tensor& input, DevicePass& pass) {
  const BatchNormState& state = pass.state;
  const std::int64_t channels = input.size(1);
  const at::Tensor rows = gather_moments(input, pass);
  pass.counts = rows.select(1, 2 * channels);
  const auto merge = [&](const at::Tensor& running_mean, const at::Tensor& running_var) {
    std::tie(pass.mean, pass.inverse_deviation) =
        at::batch_norm_gather_stats_with_counts(input, rows.narrow(1, 0, channels), rows.narrow(1, channels, channels),
                                                running_mean, running_var, state.momentum, state.epsilon, pass.counts);
  };
  if (!pass.masked && input.numel() > channels) {
    merge(state.running_mean, state.running_var);
    state.num_batches_tracked.add_(1);
    return;
  }
  // All partners together may have no value, or only one, whose variance the kernel would make NaN.
  const at::Tensor mean = state.running_mean.clone();
  const at::Tensor variance = state.running_var.clone();
  merge(mean, variance);
  const at::Tensor count = pass.counts.sum();
  const at::Tensor any = count > 0.5;
  const at::Tensor moved = at::where(count > 1.5, variance, state.running_var * (1 - state.momentum));
  state.running_mean.copy_(at::where(any, mean, state.running_mean));
  state.running_var.copy_(at::where(any, moved, state.running_var));
  state.num_batches_tracked.add_(any);
}

// The second result is only a handle for the backward pass.
struct SharedFunction : torch::autograd::Function<SharedFunction> {
  static variable_list forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weight,
                               const at::Tensor& bias, const c10::intrusive_ptr<DevicePass>& pass) {
    measure_batch(input, *pass);
    context->save_for_backward({input});
    context->saved_data["pass"] = c10::IValue::make_capsule(pass);
    context->set_materialize_grads(false);
    return {at::batch_norm_elemt(input, weight, bias, pass->mean, pass->inverse_deviation, pass->state.epsilon),
            at::empty({}, weight.options())};
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const DevicePass& pass = DevicePass::in(context);
    const at::Tensor& weight = pass.state.weight;
    const at::Tensor input = context->get_saved_variables()[0];
    const auto exchange = [&](const at::Tensor& sums) {
      if (pass.partners->count > 1 && pass.before_backward_exchange) pass.before_backward_exchange();
      pass.partners->sum(lend(*pass.partners, sums));
      return sums;
    };
    if (pass.masked) {
      const at::Tensor zeros = at::zeros_like(weight);
      exchange(at::stack({zeros, zeros}));
      return {at::zeros_like(input), zeros, zeros, {}};
    }
    const at::Tensor gradient =
        gradients[0].defined() ? gradients[0].contiguous(input.suggest_memory_format()) : at::zeros_like(input);
    // The last two stay this replica's own: they are added up later, with all the other gradients.
    const auto [plain, centred, weight_gradient, bias_gradient] =
        at::batch_norm_backward_reduce(gradient, input, pass.mean, pass.inverse_deviation, weight, true, true, true);
    const at::Tensor sums = exchange(at::stack({plain, centred}));
    return {at::batch_norm_backward_elemt(gradient, input, pass.mean, pass.inverse_deviation, weight, sums[0], sums[1],
                                          pass.counts.to(at::kInt)),
            weight_gradient,
            bias_gradient,
            {}};
  }
};

// Each group is written straight into its rows of the output.
struct GroupsFunction : torch::autograd::Function<GroupsFunction> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weight,
                            const at::Tensor& bias, const c10::intrusive_ptr<DevicePass>& pass) {
    at::Tensor output = at::empty_like(input);
    pass->mean = at::empty({std::ssize(pass->groups), input.size(1)}, weight.options());
    pass->inverse_deviation = at::empty_like(pass->mean);
    for (std::int64_t number = 0; const NormGroup& group : pass->groups) {
      std::array results{group.of(output), pass->mean[number], pass->inverse_deviation[number]};
      const BatchNormState running = group.momentum > 0 ? pass->state : BatchNormState{};
      at::native_batch_norm_out(results[0], results[1], results[2], group.of(input), weight, bias, running.running_mean,
                                running.running_var, /*training=*/true, group.momentum, pass->state.epsilon);
      ++number;
    }
    context->save_for_backward({input});
    context->saved_data["pass"] = c10::IValue::make_capsule(pass);
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const DevicePass& pass = DevicePass::in(context);
    const at::Tensor input = context->get_saved_variables()[0];
    const at::Tensor gradient = gradients[0].contiguous(input.suggest_memory_format());
    variable_list of_input;
    variable_list of_parameters;
    for (const NormGroup& group : pass.groups) {
      const std::int64_t number = std::ssize(of_input);
      const auto [rows, weight, bias] = at::native_batch_norm_backward(
          group.of(gradient), group.of(input), pass.state.weight, {}, {}, pass.mean[number],
          pass.inverse_deviation[number], /*train=*/true, pass.state.epsilon, {true, true, true});
      of_input.push_back(rows);
      of_parameters.insert(of_parameters.end(), {weight, bias});
    }
    const at::Tensor sums = at::stack(of_parameters).view({-1, 2, input.size(1)}).sum(0);
    return {at::cat(of_input), sums[0], sums[1], {}};
  }
};

}  // namespace

NormResult norm_on_device(const at::Tensor& input, const NormCall& call) {
  const BatchNormState& state = call.state;
  const bool is_in_groups = !state.num_batches_tracked.defined();
  const bool is_single_value = input.numel() == input.size(1);
  const auto dense = [&] { return input.contiguous(input.suggest_memory_format()); };
  NormResult result;
  if (is_in_groups && (call.groups.size() > 1 || is_single_value)) {
    result.output = GroupsFunction::apply(dense(), state.weight, state.bias, c10::make_intrusive<DevicePass>(call));
  } else if (call.uses_batch && (call.partners->count > 1 || is_single_value)) {
    const variable_list results =
        SharedFunction::apply(dense(), state.weight, state.bias, c10::make_intrusive<DevicePass>(call));
    result = {results[0], results[1]};
  } else {
    if (call.uses_batch && !is_in_groups) state.num_batches_tracked.add_(1);
    result.output = at::batch_norm(input, state.weight, state.bias, state.running_mean, state.running_var,
                                   call.uses_batch, call.groups[0].momentum, state.epsilon, /*cudnn_enabled=*/true);
  }
  if (call.relu) result.output.relu_();
  return result;
}

}  // namespace flowrun::train
