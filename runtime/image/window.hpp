// The part of a source that a layer shows, and the scale to decode it at.
#pragma once

#include <flowrun/abi.h>

#include <optional>

#include "runtime/image/plan.hpp"

namespace flowrun::runtime {

struct WindowPlace {
  int shrink = 1;
  flowrun_rect rect{};  // in pixels of the shrunk source

  // The layer's, in pixels of that rectangle.
  Affine to_source;
  Region visible;
};

// At the smallest scale that keeps the detail.
WindowPlace locate_window(const Layer& layer, int max_shrink);

// An oblique map is sampled with a filter that never widens. So one that shrinks needs an upright shrink before it.
// This gives the layer with that as its source, or nothing if the layer is fine as it is.
std::optional<Layer> prefiltered(const Layer& layer);

}  // namespace flowrun::runtime
