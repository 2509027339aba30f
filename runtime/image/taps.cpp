#include "runtime/image/taps.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/image/kernels.hpp"

namespace flowrun::runtime {
namespace {

// Both take the distance from the middle.
float triangle(float x) { return std::max(0.0F, 1 - x); }
float cubic(float x) { return x < 1 ? (1.5F * x - 2.5F) * x * x + 1 : x < 2 ? ((2.5F - 0.5F * x) * x - 4) * x + 2 : 0; }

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
  taps.weights.resize(size * std::size_t(taps.count));
  const auto slope = float(1 / widening);
  float* weights = taps.weights.data();
  for (std::size_t i = 0; i < size; ++i, weights += taps.count) {
    const double left = taps.begin + double(i);
    taps.coverage[i] = float(std::min(left + 1, high) - std::max(left, low));
    // In units where source pixel j is centred on j. A partly covered pixel may be centred outside the window.
    const double center = std::clamp(axis.step * (left + 0.5) + axis.origin, 0.0, double(axis.source_length)) - 0.5;
    const double reach = copies ? 1 : radius;
    const int first = std::min(int(std::max(center - reach + 1 + slack, 0.0)), axis.source_length - taps.count);
    taps.first[i] = first;
    const auto offset = float(first - center);
    float total = 0;
    for (int k = 0; k < taps.count; ++k) {
      const float distance = std::abs(offset + float(k)) * slope;
      total += weights[k] = axis.is_cubic ? cubic(distance) : triangle(distance);
    }
    const float scale = 1 / total;
    for (int k = 0; k < taps.count; ++k) weights[k] *= scale;
  }
}

}  // namespace flowrun::runtime
