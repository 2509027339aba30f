// CPU versions of the operations that LibTorch has for GPUs alone, in plain formulas. They make the same demands of
// their arguments, and divide by zero where those do.
#include <ATen/ATen.h>
#include <torch/library.h>

#include <optional>
#include <tuple>

namespace flowrun::simulation {
namespace {

using at::Tensor;
using MaybeTensor = std::optional<Tensor>;

// [values, channels]
Tensor by_channel(const Tensor& tensor) { return tensor.movedim(1, -1).reshape({-1, tensor.size(1)}).to(at::kDouble); }

Tensor laid_out_as(const Tensor& values, const Tensor& model) {
  return at::empty_like(model).copy_(values.view(model.movedim(1, -1).sizes()).movedim(-1, 1));
}

std::tuple<Tensor, Tensor> statistics_of(const Tensor& input, double epsilon) {
  const Tensor values = by_channel(input);
  const Tensor mean = values.mean(0);
  return {mean.to(at::kFloat), ((values - mean).square().mean(0) + epsilon).rsqrt().to(at::kFloat)};
}

std::tuple<Tensor, Tensor> merge_statistics(const Tensor& /*input*/, const Tensor& means, const Tensor& inverses,
                                            const MaybeTensor& running_mean, const MaybeTensor& running_var,
                                            double momentum, double epsilon, const Tensor& counts) {
  TORCH_CHECK(counts.scalar_type() == running_mean.value().scalar_type(), "the counts need the running mean's type");
  const Tensor weights = counts.to(at::kDouble).unsqueeze(1);
  const Tensor total = weights.sum();
  const Tensor mean = (means * weights).sum(0) / total * (weights[0] / weights[0]);  // NaN if the first count is 0
  const Tensor squares = ((inverses.to(at::kDouble).pow(-2) - epsilon + (means - mean).square()) * weights).sum(0);
  running_mean.value().lerp_(mean.to(at::kFloat), momentum);
  running_var.value().lerp_((squares / (total.floor() - 1)).to(at::kFloat), momentum);
  return {mean.to(at::kFloat), (squares / total + epsilon).rsqrt().to(at::kFloat)};
}

Tensor normalize_by(const Tensor& input, const MaybeTensor& weight, const MaybeTensor& bias, const Tensor& mean,
                    const Tensor& inverse, double /*epsilon*/) {
  return laid_out_as((by_channel(input) - mean) * inverse * weight.value() + bias.value(), input);
}

std::tuple<Tensor, Tensor, Tensor, Tensor> gradient_sums(const Tensor& gradient, const Tensor& input,
                                                         const Tensor& mean, const Tensor& inverse,
                                                         const MaybeTensor& /*weight*/, bool /*for_input*/,
                                                         bool /*for_weight*/, bool /*for_bias*/) {
  TORCH_CHECK(gradient.scalar_type() == input.scalar_type(), "the gradient needs the input's type");
  const Tensor plain = by_channel(gradient).sum(0).to(at::kFloat);
  const Tensor centred = (by_channel(gradient) * (by_channel(input) - mean)).sum(0).to(at::kFloat);
  return {plain, centred, centred * inverse, plain.clone()};
}

Tensor gradient_of_input(const Tensor& gradient, const Tensor& input, const Tensor& mean, const Tensor& inverse,
                         const MaybeTensor& weight, const Tensor& plain, const Tensor& centred, const Tensor& counts) {
  TORCH_CHECK(counts.scalar_type() == at::kInt && counts.is_contiguous(), "the counts need to be dense int32");
  const Tensor shared = (plain + (by_channel(input) - mean) * inverse.square() * centred) / counts.sum();
  return laid_out_as((by_channel(gradient) - shared) * inverse * weight.value(), input);
}

// The third result holds the four gates.
std::tuple<Tensor, Tensor, Tensor> lstm_cell(const Tensor& from_input, const Tensor& from_hidden, const Tensor& before,
                                             const MaybeTensor& /*input_bias*/, const MaybeTensor& /*hidden_bias*/) {
  const std::vector<Tensor> sums = (from_input + from_hidden).chunk(4, 1);
  const std::vector gates{sums[0].sigmoid(), sums[1].sigmoid(), sums[2].tanh(), sums[3].sigmoid()};
  const Tensor cell = gates[1] * before + gates[0] * gates[2];
  return {gates[3] * cell.tanh(), cell, at::cat(gates, 1)};
}

std::tuple<Tensor, Tensor, Tensor> lstm_cell_backward(const MaybeTensor& of_hidden, const MaybeTensor& of_cell,
                                                      const Tensor& before, const Tensor& cell, const Tensor& all_gates,
                                                      bool /*has_bias*/) {
  const auto given = [&](const MaybeTensor& gradient) {
    return gradient && gradient->defined() ? *gradient : at::zeros_like(cell);
  };
  const auto slope = [](const Tensor& sigmoid) { return sigmoid * (1 - sigmoid); };
  const std::vector<Tensor> gates = all_gates.chunk(4, 1);
  const Tensor total = given(of_cell) + given(of_hidden) * gates[3] * (1 - cell.tanh().square());
  return {at::cat({total * gates[2] * slope(gates[0]), total * before * slope(gates[1]),
                   total * gates[0] * (1 - gates[2].square()), given(of_hidden) * cell.tanh() * slope(gates[3])},
                  1),
          total * gates[1], Tensor()};
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, CPU, library) {
  library.impl("batch_norm_stats", statistics_of);
  library.impl("batch_norm_gather_stats_with_counts", merge_statistics);
  library.impl("batch_norm_elemt", normalize_by);
  library.impl("batch_norm_backward_reduce", gradient_sums);
  library.impl("batch_norm_backward_elemt", gradient_of_input);
  library.impl("_thnn_fused_lstm_cell", lstm_cell);
  library.impl("_thnn_fused_lstm_cell_backward_impl", lstm_cell_backward);
}

}  // namespace flowrun::simulation
