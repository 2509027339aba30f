#include "runtime/image/taps.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/image/kernels.hpp"

namespace flowrun::runtime {
namespace {

// `Count` is the number of taps, or 0 where it is only known at run time. Each pixel's first weight holds the distance
// from its middle to its first tap.
template <std::size_t Count, float (*Filter)(float)>
void weigh_taps(float slope, Taps& taps) {
  const std::size_t count = Count > 0 ? Count : std::size_t(taps.count);
  float* const end = taps.weights.data() + taps.weights.size();
  for (float* weights = taps.weights.data(); weights != end; weights += count) {
    const float offset = weights[0];
    float total = 0;
#pragma GCC unroll 4
    for (std::size_t k = 0; k < count; ++k) total += weights[k] = Filter(std::abs(offset + float(int(k))) * slope);
    const float scale = 1 / total;
#pragma GCC unroll 4
    for (std::size_t k = 0; k < count; ++k) weights[k] *= scale;
  }
}

}  // namespace

void compute_taps(const Axis& axis, Taps& taps) {
  constexpr double slack = 1e-6;
  const double from = (axis.low - axis.origin) / axis.step;
  const double to = (axis.high - axis.origin) / axis.step;
  const double low = std::clamp(std::min(from, to), 0.0, double(axis.length));
  const double high = std::clamp(std::max(from, to), 0.0, double(axis.length));
  taps.begin = int(low + slack);
  taps.end = std::max(taps.begin, int(std::ceil(high - slack)));

  const double widening = std::max(1.0, std::abs(axis.step));
  const double radius = axis.is_cubic ? 2 * widening : widening;
  const bool copies = std::abs(std::abs(axis.step) - 1) < 1e-9 && std::abs(std::remainder(axis.origin, 1)) < slack;
  taps.count = copies ? 1 : std::min(axis.source_length, int(std::ceil(2 * radius - slack)));

  taps.is_cubic = axis.is_cubic;
  const auto size = std::size_t(taps.size());
  taps.first.resize(size);
  taps.coverage.assign(size + row_padding, 0);
  if (size == 0) return;
  std::fill_n(taps.coverage.begin(), size, 1);
  for (const int pixel : {taps.begin, taps.end - 1}) {
    taps.coverage[std::size_t(pixel - taps.begin)] = float(std::min(pixel + 1.0, high) - std::max(double(pixel), low));
  }
  const auto count = std::size_t(taps.count);
  const double reach = (copies ? 1 : radius) - 1 - slack;
  const int last = axis.source_length - taps.count;
  taps.weights.resize(size * count);
  double position = taps.begin + 0.5;
  for (std::size_t i = 0; i < size; ++i, ++position) {
    // In units where source pixel j is centred on j. A partly covered pixel may be centred outside the window.
    const double center = std::clamp(axis.step * position + axis.origin, 0.0, double(axis.source_length)) - 0.5;
    const int first = taps.first[i] = std::clamp(int(center - reach), 0, last);
    taps.weights[i * count] = float(first - center);
  }
  constexpr std::array linear{weigh_taps<0, triangle_weight>, weigh_taps<0, triangle_weight>,
                              weigh_taps<2, triangle_weight>, weigh_taps<3, triangle_weight>,
                              weigh_taps<4, triangle_weight>};
  (axis.is_cubic ? weigh_taps<0, cubic_weight> : linear[count < linear.size() ? count : 0])(float(1 / widening), taps);
}

}  // namespace flowrun::runtime
