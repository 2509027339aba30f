#include "runtime/image/taps.hpp"

#include <algorithm>
#include <cmath>

namespace flowrun::runtime {

void compute_taps(const Axis& axis, Taps& taps) {
  constexpr double slack = 1e-6;
  const double from = (axis.low - axis.origin) / axis.step;
  const double to = (axis.high - axis.origin) / axis.step;
  const double low = std::clamp(std::min(from, to), 0.0, double(axis.length));
  const double high = std::clamp(std::max(from, to), 0.0, double(axis.length));
  taps.begin = int(low + slack);
  taps.end = std::max(taps.begin, int(std::ceil(high - slack)));

  const double radius = std::max(1.0, std::abs(axis.step));
  const bool copies = std::abs(std::abs(axis.step) - 1) < 1e-9 && std::abs(std::remainder(axis.origin, 1)) < slack;
  taps.count = copies ? 1 : std::min(axis.source_length, int(std::ceil(2 * radius - slack)));

  const auto size = std::size_t(taps.size());
  taps.first.resize(size);
  taps.coverage.resize(size);
  taps.weights.resize(size * std::size_t(taps.count));
  const auto slope = float(1 / radius);
  float* weights = taps.weights.data();
  for (std::size_t i = 0; i < size; ++i, weights += taps.count) {
    const double left = taps.begin + double(i);
    taps.coverage[i] = float(std::min(left + 1, high) - std::max(left, low));
    // In units where source pixel j is centred on j. A partly covered pixel may be centred outside the window.
    const double center = std::clamp(axis.step * (left + 0.5) + axis.origin, 0.0, double(axis.source_length)) - 0.5;
    const int first = std::min(int(std::max(center - radius + 1 + slack, 0.0)), axis.source_length - taps.count);
    taps.first[i] = first;
    const auto offset = float(first - center);
    float total = 0;
    for (int k = 0; k < taps.count; ++k) total += weights[k] = std::max(0.0F, 1 - std::abs(offset + float(k)) * slope);
    for (int k = 0; k < taps.count; ++k) weights[k] /= total;
  }
}

}  // namespace flowrun::runtime
