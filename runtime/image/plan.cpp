#include "runtime/image/plan.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/image/kernels.hpp"

namespace flowrun::runtime {
namespace {

// In pixels: what rounding leaves of a chain of maps is far below it, and anything visible far above.
constexpr double slack = 1e-6;

bool contains(const Region& outer, const Region& inner) {
  return inner.x0 > outer.x0 - slack && inner.y0 > outer.y0 - slack && inner.x1 < outer.x1 + slack &&
         inner.y1 < outer.y1 + slack;
}

// Whether a step of one new pixel, (x, y) in the current image, asks for detail that the plan has already given up.
bool wants_lost_detail(const Affine& to_source, double x, double y) {
  const double step = std::hypot(x, y);
  const double source_step = std::hypot(to_source.xx * x + to_source.xy * y, to_source.yx * x + to_source.yy * y);
  return step < 0.99 && source_step > 1.01 * step;
}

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

bool Region::empty() const { return x1 - x0 < slack || y1 - y0 < slack; }

bool keeps_axes(const Affine& map) { return std::abs(map.xy) + std::abs(map.yx) < 1e-12; }
bool swaps_axes(const Affine& map) { return std::abs(map.xx) + std::abs(map.yy) < 1e-12; }

bool ImagePlan::can_warp(const Affine& map, Size new_size) const {
  const Affine back = map.inverse();
  if (wants_lost_detail(to_source, back.xx, back.yx) || wants_lost_detail(to_source, back.xy, back.yy)) return false;
  if (contains(Region::of(size), Region::of(new_size).mapped(back))) return true;
  // The new fill starts at the current image's edge, which only the window can stand for.
  return !fill && (keeps_axes(to_source) || swaps_axes(to_source));
}

void ImagePlan::warp(const Affine& map, Size new_size, const Color& new_fill) {
  to_source = map.inverse().then(to_source);
  size = new_size;
  const Region seen = Region::of(size).mapped(to_source);
  if (contains(window, seen)) {
    fill.reset();
  } else if (!fill) {
    fill = new_fill;
  }
  window = window.within(seen);
}

void ImagePlan::recolor(const ColorOp& op) {
  colors.push_back(op);
  if (fill) fill = recolored(*fill, op);
}

}  // namespace flowrun::runtime
