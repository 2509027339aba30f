#include "plugins/train/dropout.hpp"

#include <ATen/Parallel.h>
#include <torch/csrc/autograd/custom_function.h>
#include <flowrun/torch/model.hpp>

#include "plugins/train/vectorised.hpp"

namespace flowrun::train {
namespace {

struct DropRule {
  std::int16_t threshold;
  float scale;

  explicit DropRule(double rate) {
    const double dropped = std::clamp(std::round(rate * 65536), 0.0, 65535.0);
    threshold = std::int16_t(dropped - 32768);
    scale = float(65536 / (65536 - dropped));
  }
};

FLOWRUN_VECTORISED void drop_row(const float* input, float* output, std::size_t count, std::uint64_t key,
                                 DropRule rule) {
  constexpr std::size_t block = 256;
  for (std::size_t start = 0; start < count; start += block) {
    std::array<std::uint64_t, block / 4> words;
#pragma omp simd
    for (std::size_t i = 0; i < words.size(); ++i) words[i] = flowrun_random(key, start / 4 + i);
    const auto draws = std::bit_cast<std::array<std::int16_t, block>>(words);
    const std::size_t length = std::min(block, count - start);
#pragma omp simd
    for (std::size_t i = 0; i < length; ++i) {
      output[start + i] = input[start + i] * (float(draws[i] >= rule.threshold) * rule.scale);
    }
  }
}

// It keeps no mask, since drawing one again is quicker than reading it.
struct DropOnCpu : torch::autograd::Function<DropOnCpu> {
  static at::Tensor drop(const at::Tensor& given, double rate, const at::Tensor& keys) {
    const at::Tensor input = given.contiguous();
    at::Tensor output = at::empty_like(input);
    const std::int64_t length = input.numel() / input.size(0);
    at::parallel_for(0, input.size(0), 1 + 32768 / length, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t row = begin; row < end; ++row) {
        drop_row(input.const_data_ptr<float>() + row * length, output.data_ptr<float>() + row * length,
                 std::size_t(length), std::uint64_t(keys.const_data_ptr<std::int64_t>()[row]), DropRule(rate));
      }
    });
    return output;
  }

  static at::Tensor forward(torch::autograd::AutogradContext* context, const at::Tensor& input, double rate,
                            const at::Tensor& keys) {
    context->saved_data["rate"] = rate;
    context->save_for_backward({keys});
    return drop(input, rate, keys);
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& upstream) {
    return {drop(upstream[0], context->saved_data["rate"].toDouble(), context->get_saved_variables()[0]), {}, {}};
  }
};

// flowrun_random in LibTorch's operations, whose shift keeps the sign.
at::Tensor draws_on_device(const at::Tensor& keys, std::int64_t count) {
  const at::Tensor bits =
      at::add(keys.unsqueeze(1), at::arange(1, (count + 3) / 4 + 1, keys.options()), std::int64_t(0x9E3779B97F4A7C15U));
  const auto fold = [&](unsigned shift) {
    return bits.bitwise_xor_(bits.bitwise_right_shift(int(shift)).bitwise_and_(std::int64_t(UINT64_MAX >> shift)));
  };
  fold(30).mul_(std::int64_t(0xBF58476D1CE4E5B9U));
  fold(27).mul_(std::int64_t(0x94D049BB133111EBU));
  return fold(31).view(at::kShort).narrow(1, 0, count);
}

}  // namespace

at::Tensor keyed_dropout(const at::Tensor& input, double rate, std::span<const std::uint64_t> keys, bool as_on_device) {
  TORCH_CHECK(rate >= 0 && rate < 1, "a rate of dropout is from 0 up to 1, and not ", rate);
  TORCH_CHECK(input.dim() > 0 && input.size(0) == std::ssize(keys), "dropout got ", input.sizes(), " for ", keys.size(),
              " samples, which must be its first axis");
  if (input.numel() == 0) return input;
  const at::Tensor key_tensor = at::tensor(std::vector<std::int64_t>(keys.begin(), keys.end()));
  if (input.is_cpu() && !as_on_device) return DropOnCpu::apply(input.to(at::kFloat), rate, key_tensor);
  const DropRule rule(rate);
  const at::Tensor draws = draws_on_device(send_to(key_tensor, input.device()), input.numel() / input.size(0));
  return input * draws.ge(rule.threshold).view(input.sizes()).mul(rule.scale);
}

}  // namespace flowrun::train
