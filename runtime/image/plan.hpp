// What the augmenters have asked for so far, in a form that one pass over the pixels can deliver.
#pragma once

#include <flowrun/color.hpp>
#include <flowrun/geometry.hpp>
#include <optional>
#include <vector>

namespace flowrun::runtime {

// An upright rectangle with fractional edges.
struct Region {
  double x0 = 0;
  double y0 = 0;
  double x1 = 0;
  double y1 = 0;

  static Region of(Size size) { return {0, 0, double(size.width), double(size.height)}; }

  // The least upright rectangle around this one's image.
  Region mapped(const Affine& map) const;
  Region within(const Region& other) const;
  bool empty() const;
};

struct ImagePlan {
  Size source_size;
  Size size;
  Affine to_source;             // from the output's coordinates to the source's
  Region window;                // the part of the source that no crop has removed
  std::optional<Color> fill;    // all outside the window, after the colour operations that followed it
  std::vector<ColorOp> colors;  // for what is inside the window

  explicit ImagePlan(Size source) : source_size(source), size(source), window(Region::of(source)) {}

  // False if the result would differ from rendering first: for a second fill, and for enlarging after a shrink.
  bool can_warp(const Affine& map, Size new_size) const;

  void warp(const Affine& map, Size new_size, const Color& new_fill);
  void recolor(const ColorOp& op);
};

// Whether rows stay rows, or whether they become columns. Neither holds for a rotation by an odd angle.
bool keeps_axes(const Affine& map);
bool swaps_axes(const Affine& map);

}  // namespace flowrun::runtime
