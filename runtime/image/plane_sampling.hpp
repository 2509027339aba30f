// Resamples planes at their own precision: by the nearest pixel for any type, and with a filter for those of a raster.
#pragma once

#include <cstddef>
#include <flowrun/sample.hpp>
#include <vector>

#include "runtime/image/view.hpp"

namespace flowrun::runtime {

struct PlaneJob {
  struct Pair {
    const std::byte* source;
    std::byte* target;
  };

  View view;
  Size size;  // of a target
  DType dtype;
  Filter filter = Filter::nearest;
  std::vector<Pair> planes;
};

// Leaves alone what the view's window does not cover.
void sample_planes(const PlaneJob& job);

}  // namespace flowrun::runtime
