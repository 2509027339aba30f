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

// The layer in the form that it is rendered in, or nothing if it has that already.
//  - An oblique map is sampled with a filter that never widens, so one that shrinks gets an upright shrink before it.
//  - An intermediate that would be shrunk is rendered at its final size instead, if that gives the same.
std::optional<Layer> rearranged(const Layer& layer);

}  // namespace flowrun::runtime
