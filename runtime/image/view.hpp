// How an output shows a source: the geometry that images and masks share.
#pragma once

#include <flowrun/geometry.hpp>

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
  bool contains(const Region& other) const;
  bool empty() const;
};

// Whether rows stay rows, or whether they become columns. Neither holds for a rotation by an odd angle.
bool keeps_axes(const Affine& map);
bool swaps_axes(const Affine& map);
inline bool is_upright(const Affine& map) { return keeps_axes(map) || swaps_axes(map); }

// Whether it takes whole pixels to whole pixels, as crops, flips and quarter turns do.
bool is_exact(const Affine& map);

// Whether the new image shows more than the old one has.
bool pads(const Affine& map, Size old_size, Size new_size);

struct View {
  Size source_size;
  Affine to_source;  // from the output's coordinates to the source's
  Region window;     // the part of the source that no crop has removed

  explicit View(Size source) : source_size(source), window(Region::of(source)) {}

  // The least part of the source that holds all that an output of this size shows.
  Region seen(Size size) const { return Region::of(size).mapped(to_source); }

  // The least part of the output that holds all of the window.
  Region area() const { return window.mapped(to_source.inverse()); }

  // `back` goes from the new output to the old one.
  void move(const Affine& back, Size size) {
    to_source = back.then(to_source);
    window = window.within(seen(size));
  }
};

}  // namespace flowrun::runtime
