#include "runtime/image/oblique.hpp"

#include <algorithm>
#include <cmath>

namespace flowrun::runtime {
namespace {

// One axis of the source, as an output pixel sees it.
class Footprint {
 public:
  Footprint(double step, double low, double high, int length)
      : per_step_(1 / step), radius_(float(std::max(1.0, step))), low_(low), high_(high), length_(length) {}

  float coverage(double position) const {
    return float(
        std::max(0.0, std::min(0.5, (position - low_) * per_step_) + std::min(0.5, (high_ - position) * per_step_)));
  }

  void center_on(double position) {
    center_ = float(std::clamp(position, 0.0, double(length_)) - 0.5);
    first_ = int(std::max(center_ - radius_ + 1, 0.0F));
    last_ = std::min(int(center_ + radius_), length_ - 1);
  }

  int first() const { return first_; }
  int last() const { return last_; }
  float weight(int pixel) const { return radius_ - std::abs(float(pixel) - center_); }

 private:
  double per_step_;
  float radius_;
  double low_;
  double high_;
  int length_;
  float center_ = 0;
  int first_ = 0;
  int last_ = 0;
};

}  // namespace

void resample_oblique_row(const Pixels& source, const Affine& to_source, const Region& visible, int y, int width,
                          const Planes& row, float* coverage) {
  Footprint across(std::hypot(to_source.xx, to_source.xy), visible.x0, visible.x1, source.size.width);
  Footprint down(std::hypot(to_source.yx, to_source.yy), visible.y0, visible.y1, source.size.height);
  for (int x = 0; x < width; ++x) {
    const Point at = to_source({x + 0.5, y + 0.5});
    coverage[x] = across.coverage(at.x) * down.coverage(at.y);
    row[0][x] = row[1][x] = row[2][x] = 0;
    if (coverage[x] == 0) continue;
    across.center_on(at.x);
    down.center_on(at.y);
    std::array<float, 3> sum{};
    float total = 0;
    for (int j = down.first(); j <= down.last(); ++j) {
      const std::uint8_t* pixel = source.row(j) + std::ptrdiff_t{3} * across.first();
      for (int i = across.first(); i <= across.last(); ++i, pixel += 3) {
        const float weight = down.weight(j) * across.weight(i);
        for (std::size_t channel = 0; channel < 3; ++channel) sum[channel] += weight * float(pixel[channel]);
        total += weight;
      }
    }
    for (std::size_t channel = 0; channel < 3; ++channel) row[channel][x] = sum[channel] / total;
  }
}

}  // namespace flowrun::runtime
