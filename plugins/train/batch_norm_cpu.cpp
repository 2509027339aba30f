// BatchNorm on our own kernels. LibTorch has none for the CPU that share their statistics.
#include "plugins/train/batch_norm_call.hpp"

#include <ATen/Parallel.h>
#include <torch/csrc/autograd/custom_function.h>

#include <cmath>
#include <limits>

#include "plugins/train/batch_norm_kernels.hpp"

namespace flowrun::train {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// All that one group of a call needs, from its forward pass to its backward pass.
struct Pass {
  Pass(const NormCall& whole, const NormGroup& own) : call(&whole), group(own) {
    terms.floor = call->relu ? 0 : -std::numeric_limits<float>::infinity();
  }

  static constexpr std::size_t least_period = 128;

  const NormCall* call;
  NormGroup group;
  std::size_t channels = std::size_t(call->state.weight.numel());
  std::size_t period = (least_period + channels - 1) / channels * channels;
  double count = 0;  // of pixels, over all partners
  std::vector<double> inverse_deviation;
  NormTerms terms;

  // The blocks are fixed, so sums do not depend on the number of threads.
  std::size_t block() const { return period * 256; }

  // Calls body(values, start), with a span of floats or of Bfloat16.
  template <class Body>
  void for_each_block(const at::Tensor& input, const Body& body) const {
    const auto run = [&]<class T>(const T* data) {
      const std::span<const T> values(data, std::size_t(input.numel()));
      at::parallel_for(
          0, std::int64_t((values.size() + block() - 1) / block()), 1, [&](std::int64_t first, std::int64_t last) {
            for (auto start = std::size_t(first) * block(); start < std::size_t(last) * block(); start += block()) {
              body(values.subspan(start, std::min(block(), values.size() - start)), start);
            }
          });
    };
    input.scalar_type() == at::kFloat ? run(input.const_data_ptr<float>())
                                      : run(static_cast<const Bfloat16*>(input.const_data_ptr()));
  }

  // Runs a summing kernel, and returns its two sums for each channel.
  template <class Kernel>
  std::vector<double> sum_by_channel(const at::Tensor& input, const Kernel& kernel) const {
    std::vector<double> totals(2 * channels);
    if (call->masked) return totals;
    std::vector<double> parts((std::size_t(input.numel()) / block() + 1) * 2 * period);
    for_each_block(input, [&](auto values, std::size_t start) {
      kernel(values, start, std::span(parts).subspan(start / block() * 2 * period, 2 * period));
    });
    for (std::size_t pixel = 0; pixel < parts.size(); pixel += channels) {
      double* half = totals.data() + pixel / period % 2 * channels;
      for (std::size_t channel = 0; channel < channels; ++channel) half[channel] += parts[pixel + channel];
    }
    return totals;
  }

  template <class PerChannel>
  std::vector<float> repeated(const PerChannel& value) const {
    std::vector<float> result(period);
    for (std::size_t i = 0; i < period; ++i) result[i] = i < channels ? float(value(i)) : result[i - channels];
    return result;
  }
};

// Returns the means, and moves the running statistics as PyTorch does.
std::vector<double> measure_batch(const at::Tensor& input, Pass& pass, std::vector<double>& variance) {
  std::vector<double> sums = pass.sum_by_channel(input, []<class T>(std::span<const T> values, std::size_t, auto part) {
    NormKernels<T>::add_moments(values, part);
  });
  sums.push_back(pass.call->masked ? 0 : double(input.numel()) / double(pass.channels));
  pass.call->partners->sum(Tensor::over(std::span(sums)));
  pass.count = sums.back();
  std::vector<double> mean(pass.channels);
  if (pass.count == 0) return mean;

  auto* running_mean = pass.call->state.running_mean.data_ptr<float>();
  auto* running_var = pass.call->state.running_var.data_ptr<float>();
  const double unbiased = pass.count / std::max(1.0, pass.count - 1);
  for (std::size_t c = 0; c < pass.channels; ++c) {
    mean[c] = sums[c] / pass.count;
    variance[c] = std::max(0.0, sums[pass.channels + c] / pass.count - mean[c] * mean[c]);
    running_mean[c] = float(std::lerp(double(running_mean[c]), mean[c], pass.group.momentum));
    running_var[c] = float(std::lerp(double(running_var[c]), variance[c] * unbiased, pass.group.momentum));
  }
  if (const at::Tensor& batches = pass.call->state.num_batches_tracked; batches.defined()) {
    ++*batches.data_ptr<std::int64_t>();
  }
  return mean;
}

void prepare(const at::Tensor& input, Pass& pass) {
  const auto* running_mean = pass.call->state.running_mean.const_data_ptr<float>();
  const auto* running_var = pass.call->state.running_var.const_data_ptr<float>();
  std::vector<double> variance(running_var, running_var + pass.channels);
  const std::vector<double> mean = pass.call->uses_batch
                                       ? measure_batch(input, pass, variance)
                                       : std::vector<double>(running_mean, running_mean + pass.channels);
  for (const double value : variance) pass.inverse_deviation.push_back(1 / std::sqrt(value + pass.call->state.epsilon));
  const auto* weight = pass.call->state.weight.const_data_ptr<float>();
  const auto* bias = pass.call->state.bias.const_data_ptr<float>();
  pass.terms.mean = pass.repeated([&](std::size_t c) { return mean[c]; });
  pass.terms.scale = pass.repeated([&](std::size_t c) { return weight[c] * pass.inverse_deviation[c]; });
  pass.terms.bias = pass.repeated([&](std::size_t c) { return bias[c]; });
}

// Adds to the sums for the bias and the weight. These stay this replica's own: they are added up later, with all the
// other gradients.
void pass_backward(const Pass& pass, const at::Tensor& input, const at::Tensor& dense, const at::Tensor& input_gradient,
                   std::span<double> parameter_sums) {
  const void* gradient = dense.const_data_ptr();
  const std::size_t channels = pass.channels;
  std::vector<double> sums =
      pass.sum_by_channel(input, [&]<class T>(std::span<const T> values, std::size_t start, auto part) {
        NormKernels<T>::add_gradient_moments(values, static_cast<const T*>(gradient) + start, pass.terms, part);
      });
  for (std::size_t c = 0; c < channels; ++c) {
    parameter_sums[c] += sums[c];
    parameter_sums[channels + c] += sums[channels + c] * pass.inverse_deviation[c];
  }

  if (pass.call->uses_batch) pass.call->partners->sum(Tensor::over(std::span(sums)));
  if (pass.call->masked) {
    input_gradient.zero_();
    return;
  }
  const double share = pass.call->uses_batch ? 1 / pass.count : 0;
  const GradientTerms correction{pass.repeated([&](std::size_t c) { return sums[c] * share; }),
                                 pass.repeated([&](std::size_t c) {
                                   return sums[channels + c] * share * std::pow(pass.inverse_deviation[c], 2);
                                 })};
  pass.for_each_block(input,
                      [&, target = input_gradient.data_ptr()]<class T>(std::span<const T> values, std::size_t start) {
                        NormKernels<T>::apply_gradient(values, static_cast<const T*>(gradient) + start, pass.terms,
                                                       correction, static_cast<T*>(target) + start);
                      });
}

struct Passes : torch::CustomClassHolder {
  explicit Passes(NormCall given) : call(std::move(given)) {
    for (const NormGroup& group : call.groups) each.emplace_back(call, group);
  }

  NormCall call;
  std::vector<Pass> each;
};

// Takes and gives dense tensors with the channels last. The second result is only a handle for the backward pass.
struct NormFunction : torch::autograd::Function<NormFunction> {
  static variable_list forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& /*weight*/,
                               const at::Tensor& /*bias*/, const c10::intrusive_ptr<Passes>& passes) {
    at::Tensor output = at::empty_like(input);
    for (Pass& pass : passes->each) {
      const at::Tensor rows = pass.group.of(input);
      prepare(rows, pass);
      pass.for_each_block(
          rows, [&, target = pass.group.of(output).data_ptr()]<class T>(std::span<const T> values, std::size_t start) {
            NormKernels<T>::apply(values, pass.terms, static_cast<T*>(target) + start);
          });
    }
    context->save_for_backward({input});
    context->saved_data["passes"] = c10::IValue::make_capsule(passes);
    context->set_materialize_grads(false);
    return {output, at::zeros({})};
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const auto& passes = static_cast<const Passes&>(*context->saved_data["passes"].toCapsule());
    const at::Tensor input = context->get_saved_variables()[0];
    const at::Tensor dense = gradients[0].defined() ? gradients[0].contiguous() : at::zeros_like(input);
    const at::Tensor input_gradient = at::empty_like(input);
    std::vector<double> sums(2 * passes.each.at(0).channels);
    for (const Pass& pass : passes.each) {
      pass_backward(pass, pass.group.of(input), pass.group.of(dense), pass.group.of(input_gradient), sums);
    }
    const at::Tensor rounded = at::tensor(sums, at::kFloat).view({2, -1});
    return {input_gradient, rounded[1], rounded[0], {}};
  }
};

}  // namespace

NormResult norm_on_cpu(const at::Tensor& input, const NormCall& call) {
  const at::Tensor values = input.scalar_type() == at::kBFloat16 ? input : input.to(at::kFloat);
  // For a channels-last input this only renames the axes.
  const variable_list results = NormFunction::apply(values.movedim(1, -1).contiguous(), call.state.weight,
                                                    call.state.bias, c10::make_intrusive<Passes>(call));
  return {results[0].movedim(-1, 1), results[1]};
}

}  // namespace flowrun::train
