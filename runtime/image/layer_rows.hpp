// Decodes one layer's window, and makes its part of the output, a row at a time.
#pragma once

#include <vector>

#include "runtime/image/oblique.hpp"
#include "runtime/image/plan.hpp"
#include "runtime/image/resampler.hpp"

namespace flowrun::runtime {

// It keeps its memory from image to image.
class LayerRows {
 public:
  // A pixel's coverage is `columns[x] * row`, from the first that the layer shows in on, and 0 in the padding.
  struct Coverage {
    const float* columns;
    float row;
  };

  // The layer must outlive the rendering. If it `covers`, it shows in every pixel.
  void start(const Layer& layer, Size size, bool covers);

  // If so, only the pixels at the window's edges are partly covered.
  bool is_resampled() const { return is_resampled_; }

  // Where the layer shows in that row.
  Columns reach(int y) const;

  // Writes those pixels, in levels of 255, from the start of `row` on, and some of its padding.
  void make(int y, Columns columns, const Planes& row);
  Coverage coverage(int y, Columns columns);

  // Lets go of the sources that it has made.
  void finish() { rearranged_.reset(); }

 private:
  const Layer* layer_ = nullptr;
  std::optional<Layer> rearranged_;
  int width_ = 0;
  bool covers_ = false;
  bool is_resampled_ = false;
  Scratch decoded_;
  Scratch transposed_;
  Resampler resampler_;
  ObliqueSampler oblique_;
  std::vector<float> coverage_;
};

}  // namespace flowrun::runtime
