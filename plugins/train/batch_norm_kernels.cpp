#include "plugins/train/batch_norm_kernels.hpp"

#include <algorithm>

#if defined(__x86_64__) && !defined(__clang__)
#define FLOWRUN_VECTORISED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define FLOWRUN_VECTORISED
#endif

namespace flowrun::train {
namespace {

// Calls body(index, index within the period).
template <class Body>
[[gnu::always_inline]] inline void for_each_value(std::size_t count, std::size_t period, const Body& body) {
  for (std::size_t start = 0; start < count; start += period) {
    const std::size_t length = std::min(period, count - start);
#pragma omp simd
    for (std::size_t i = 0; i < length; ++i) body(start + i, i);
  }
}

// NormTerms as plain pointers, which the compiler can keep in registers.
struct Norm {
  const float* mean;
  const float* scale;
  const float* bias;
  float floor;

  explicit Norm(const NormTerms& terms)
      : mean(terms.mean.data()), scale(terms.scale.data()), bias(terms.bias.data()), floor(terms.floor) {}

  float of(float value, std::size_t i) const { return (value - mean[i]) * scale[i] + bias[i]; }
  float passed(float gradient, float value, std::size_t i) const { return of(value, i) <= floor ? 0 : gradient; }
};

}  // namespace

FLOWRUN_VECTORISED void add_moments(std::span<const float> input, std::span<double> sums) {
  const std::size_t period = sums.size() / 2;
  for_each_value(input.size(), period, [=](std::size_t at, std::size_t i) {
    const double value = input[at];
    sums[i] += value;
    sums[period + i] += value * value;
  });
}

FLOWRUN_VECTORISED void apply_norm(std::span<const float> input, const NormTerms& terms, float* output) {
  for_each_value(input.size(), terms.mean.size(), [=, norm = Norm(terms)](std::size_t at, std::size_t i) {
    const float value = norm.of(input[at], i);
    output[at] = value < norm.floor ? norm.floor : value;  // lets a NaN through, so that it is noticed
  });
}

FLOWRUN_VECTORISED void add_gradient_moments(std::span<const float> input, const float* gradient,
                                             const NormTerms& terms, std::span<double> sums) {
  const std::size_t period = terms.mean.size();
  for_each_value(input.size(), period, [=, norm = Norm(terms)](std::size_t at, std::size_t i) {
    const double passed = norm.passed(gradient[at], input[at], i);
    sums[i] += passed;
    sums[period + i] += passed * double(input[at] - norm.mean[i]);
  });
}

FLOWRUN_VECTORISED void apply_norm_gradient(std::span<const float> input, const float* gradient, const NormTerms& terms,
                                            const GradientTerms& correction, float* input_gradient) {
  const float* offset = correction.offset.data();
  const float* slope = correction.slope.data();
  for_each_value(input.size(), terms.mean.size(), [=, norm = Norm(terms)](std::size_t at, std::size_t i) {
    input_gradient[at] =
        (norm.passed(gradient[at], input[at], i) - offset[i] - (input[at] - norm.mean[i]) * slope[i]) * norm.scale[i];
  });
}

}  // namespace flowrun::train
