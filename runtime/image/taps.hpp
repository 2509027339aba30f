// The antialiasing filter along one axis: a triangle as wide as two output pixels or a cubic as wide as four, and never
// narrower than as many source pixels. That matches Pillow's and torchvision's antialiased bilinear and bicubic.
#pragma once

#include <cmath>
#include <vector>

namespace flowrun::runtime {

// Both take the distance from the middle.
inline float triangle_weight(float x) { return (1 - x + std::abs(1 - x)) / 2; }  // without a branch
inline float cubic_weight(float x) {
  return x < 1 ? (1.5F * x - 2.5F) * x * x + 1 : x < 2 ? ((2.5F - 0.5F * x) * x - 4) * x + 2 : 0;
}

// Output position p lies at `step * p + origin` in the decoded window, which has `source_length` pixels. Of those,
// the stretch from `low` to `high` is visible.
struct Axis {
  double step = 1;
  double origin = 0;
  double low = 0;
  double high = 0;
  int source_length = 0;
  int length = 0;
  bool is_cubic = false;
};

// For each output pixel from `begin` to `end`; the others show nothing but fill.
struct Taps {
  int begin = 0;
  int end = 0;
  int count = 0;  // per pixel, the same for all
  bool is_cubic = false;
  std::vector<int> first;       // source pixel
  std::vector<float> weights;   // `count` per pixel, with a sum of 1
  std::vector<float> coverage;  // the share of the pixel that is image rather than fill, then a row's padding of zeros

  int size() const { return end - begin; }
};

// Reuses the memory of `taps`.
void compute_taps(const Axis& axis, Taps& taps);

}  // namespace flowrun::runtime
