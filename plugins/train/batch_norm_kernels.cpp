#include "plugins/train/batch_norm_kernels.hpp"

#include <algorithm>
#include <bit>

#include "plugins/train/vectorised.hpp"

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

[[gnu::always_inline]] inline float widen(float value) { return value; }
[[gnu::always_inline]] inline float widen(const Bfloat16& value) {
  return std::bit_cast<float>(std::uint32_t{value.bits} << 16U);
}

[[gnu::always_inline]] inline void store(float& target, float value) { target = value; }
// To the nearest, and on a tie to the even one.
[[gnu::always_inline]] inline void store(Bfloat16& target, float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  target.bits = std::uint16_t((bits + 0x7FFFU + (bits >> 16U & 1U)) >> 16U);
}

template <class T>
FLOWRUN_VECTORISED void moments(std::span<const T> input, std::span<double> sums) {
  const std::size_t period = sums.size() / 2;
  for_each_value(input.size(), period, [=](std::size_t at, std::size_t i) {
    const double value = widen(input[at]);
    sums[i] += value;
    sums[period + i] += value * value;
  });
}

template <class T>
FLOWRUN_VECTORISED void normalize(std::span<const T> input, const NormTerms& terms, T* output) {
  for_each_value(input.size(), terms.mean.size(), [=, norm = Norm(terms)](std::size_t at, std::size_t i) {
    const float value = norm.of(widen(input[at]), i);
    store(output[at], value < norm.floor ? norm.floor : value);  // lets a NaN through, so that it is noticed
  });
}

template <class T>
FLOWRUN_VECTORISED void gradient_moments(std::span<const T> input, const T* gradient, const NormTerms& terms,
                                         std::span<double> sums) {
  const std::size_t period = terms.mean.size();
  for_each_value(input.size(), period, [=, norm = Norm(terms)](std::size_t at, std::size_t i) {
    const float value = widen(input[at]);
    const double passed = norm.passed(widen(gradient[at]), value, i);
    sums[i] += passed;
    sums[period + i] += passed * double(value - norm.mean[i]);
  });
}

template <class T>
FLOWRUN_VECTORISED void pass_back(std::span<const T> input, const T* gradient, const NormTerms& terms,
                                  const GradientTerms& correction, T* input_gradient) {
  const float* offset = correction.offset.data();
  const float* slope = correction.slope.data();
  for_each_value(input.size(), terms.mean.size(), [=, norm = Norm(terms)](std::size_t at, std::size_t i) {
    const float value = widen(input[at]);
    store(input_gradient[at],
          (norm.passed(widen(gradient[at]), value, i) - offset[i] - (value - norm.mean[i]) * slope[i]) * norm.scale[i]);
  });
}

}  // namespace

template <class T>
void NormKernels<T>::add_moments(std::span<const T> input, std::span<double> sums) {
  moments(input, sums);
}

template <class T>
void NormKernels<T>::apply(std::span<const T> input, const NormTerms& terms, T* output) {
  normalize(input, terms, output);
}

template <class T>
void NormKernels<T>::add_gradient_moments(std::span<const T> input, const T* gradient, const NormTerms& terms,
                                          std::span<double> sums) {
  gradient_moments(input, gradient, terms, sums);
}

template <class T>
void NormKernels<T>::apply_gradient(std::span<const T> input, const T* gradient, const NormTerms& terms,
                                    const GradientTerms& correction, T* input_gradient) {
  pass_back(input, gradient, terms, correction, input_gradient);
}

template struct NormKernels<float>;
template struct NormKernels<Bfloat16>;

}  // namespace flowrun::train
