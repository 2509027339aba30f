// Sampling under any affine map, such as a rotation, with a filter of a fixed width along the source's axes.
#pragma once

#include <flowrun/sample.hpp>

#include "runtime/image/kernels.hpp"
#include "runtime/image/source.hpp"
#include "runtime/image/view.hpp"

namespace flowrun::runtime {

struct Columns {
  int begin = 0;
  int end = 0;

  std::size_t size() const { return std::size_t(end - begin); }
};

// It keeps its memory from image to image.
class ObliqueSampler {
 public:
  // `to_source` and `visible` are in pixels of the source. A layer of one colour has no source.
  void start(const Affine& to_source, const Region& visible, Filter filter);
  void set_source(const Pixels& source);

  // The pixels of that output row which show some of the source.
  Columns reach(int y, int width) const;

  // Both write `columns` of that row, from the start of their target on, and some of its padding.
  void sample(int y, Columns columns, const Planes& row) const;
  void measure_coverage(int y, Columns columns, float* coverage) const;

 private:
  Affine to_source_;
  Region visible_;
  Filter filter_ = Filter::bilinear;
  Point steps_;  // how far an output pixel extends along each axis of the source
  Scratch memory_;
  Pixels source_;  // a copy whose outermost pixels repeat, so that no tap needs a check
};

}  // namespace flowrun::runtime
