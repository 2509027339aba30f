// Resamples along the rows first and then down the columns. Every output pixel of a row has weights of its own, which
// suits vectors badly, so a band of rows is turned on its side for that: a lane is then a row, and all lanes share
// their weights.
#pragma once

#include <hwy/aligned_allocator.h>

#include <vector>

#include "runtime/image/kernels.hpp"
#include "runtime/image/source.hpp"
#include "runtime/image/taps.hpp"

namespace flowrun::runtime {

// It keeps its memory from image to image.
class Resampler {
 public:
  Taps columns;
  Taps rows;

  // After the taps are set.
  void start(const Pixels& source);

  // Writes `columns.size()` pixels of the output row that `rows` has at `index`, and some of the row's padding.
  void make_row(std::size_t index, const Planes& row);

 private:
  void require_band(int top);

  Pixels source_;
  bool copies_ = false;  // each row is a stretch of one of the source's
  int band_rows_ = 0;
  std::size_t pitch_ = 0;      // of a channel of a resampled row
  std::size_t ring_mask_ = 0;  // from a source row to its place in `bands_`
  hwy::AlignedVector<float> turned_;
  hwy::AlignedVector<float> bands_;  // the last few that were resampled
  std::vector<int> band_tops_;
  std::vector<const float*> blended_;
};

}  // namespace flowrun::runtime
