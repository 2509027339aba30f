#include "runtime/image/view.hpp"

#include <algorithm>
#include <cmath>

namespace flowrun::runtime {
namespace {

// In pixels: what rounding leaves of a chain of maps is far below it, and anything visible far above.
constexpr double pixel_slack = 1e-6;

}  // namespace

Region Region::mapped(const Affine& map) const {
  const Point a = map({x0, y0});
  const Point b = map({x1, y0});
  const Point c = map({x0, y1});
  const Point d = map({x1, y1});
  return {std::min({a.x, b.x, c.x, d.x}), std::min({a.y, b.y, c.y, d.y}), std::max({a.x, b.x, c.x, d.x}),
          std::max({a.y, b.y, c.y, d.y})};
}

Region Region::within(const Region& other) const {
  return {std::max(x0, other.x0), std::max(y0, other.y0), std::min(x1, other.x1), std::min(y1, other.y1)};
}

bool Region::contains(const Region& other) const {
  return other.x0 > x0 - pixel_slack && other.y0 > y0 - pixel_slack && other.x1 < x1 + pixel_slack &&
         other.y1 < y1 + pixel_slack;
}

bool Region::empty() const { return x1 - x0 < pixel_slack || y1 - y0 < pixel_slack; }

bool keeps_axes(const Affine& map) { return std::abs(map.xy) + std::abs(map.yx) < 1e-12; }
bool swaps_axes(const Affine& map) { return std::abs(map.xx) + std::abs(map.yy) < 1e-12; }

bool is_exact(const Affine& map) {
  const auto is_one = [](double step) { return std::abs(std::abs(step) - 1) < 1e-9; };
  const auto is_whole = [](double offset) { return std::abs(offset - std::rint(offset)) < pixel_slack; };
  return is_upright(map) && is_one(map.xx + map.xy) && is_one(map.yx + map.yy) && is_whole(map.dx) && is_whole(map.dy);
}

bool pads(const Affine& map, Size old_size, Size new_size) {
  return !Region::of(old_size).contains(Region::of(new_size).mapped(map.inverse()));
}

}  // namespace flowrun::runtime
