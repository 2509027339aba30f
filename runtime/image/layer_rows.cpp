#include "runtime/image/layer_rows.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "runtime/image/shared_windows.hpp"

namespace flowrun::runtime {
namespace {

Pixels transposed(const Pixels& pixels, Scratch& scratch) {
  const auto [width, height] = pixels.size;
  const std::ptrdiff_t stride = std::ptrdiff_t{3} * height;
  std::uint8_t* target = scratch.reserve(std::size_t(stride * width));
  constexpr int band = 16;  // rows, so that both sides are walked in whole cache lines
  for (int top = 0; top < height; top += band) {
    for (std::ptrdiff_t x = 0; x < width; ++x) {
      for (int y = top; y < std::min(top + band, height); ++y) {
        std::memcpy(target + x * stride + std::ptrdiff_t{3} * y, pixels.row(y) + 3 * x, 3);
      }
    }
  }
  return {target, stride, {height, width}};
}

}  // namespace

void LayerRows::start(const Layer& layer, Size size, bool covers) {
  rearranged_ = rearranged(layer);
  layer_ = rearranged_ ? &*rearranged_ : &layer;
  width_ = size.width;
  covers_ = covers;
  is_resampled_ = layer.source && is_upright(layer.to_source) && layer.filter != Filter::nearest;
  if (!is_resampled_ || covers) {
    coverage_.assign(std::size_t(width_) + row_padding, 0);
    std::fill_n(coverage_.begin(), width_, 1);
  }
  if (!layer.source) return oblique_.start(layer.to_source, layer.window, layer.filter);

  const WindowPlace place = locate_window(*layer_, layer_->source->max_shrink());
  Pixels pixels = SharedWindows::decode(*layer_->source, place, decoded_);
  Affine map = place.to_source;
  Region visible = place.visible;
  if (!is_resampled_) {
    oblique_.start(map, visible, layer.filter);
    return oblique_.set_source(pixels);
  }
  if (swaps_axes(map)) {
    pixels = transposed(pixels, transposed_);
    map = map.then(Affine::transpose());
    visible = visible.mapped(Affine::transpose());
  }
  // Rounding must not leave it short of the output's edge.
  if (covers) visible = {-HUGE_VAL, -HUGE_VAL, HUGE_VAL, HUGE_VAL};
  const bool is_cubic = layer.filter == Filter::bicubic;
  compute_taps({map.xx, map.dx, visible.x0, visible.x1, pixels.size.width, size.width, is_cubic}, resampler_.columns);
  compute_taps({map.yy, map.dy, visible.y0, visible.y1, pixels.size.height, size.height, is_cubic}, resampler_.rows);
  resampler_.start(pixels);
}

Columns LayerRows::reach(int y) const {
  if (!is_resampled_) return covers_ ? Columns{0, width_} : oblique_.reach(y, width_);
  if (y < resampler_.rows.begin || y >= resampler_.rows.end) return {};
  return {resampler_.columns.begin, resampler_.columns.end};
}

void LayerRows::make(int y, Columns columns, const Planes& row) {
  if (!layer_->source) return fill_row(layer_->color, columns.size(), row);
  if (is_resampled_) {
    resampler_.make_row(std::size_t(y - resampler_.rows.begin), row);
  } else {
    oblique_.sample(y, columns, row);
  }
  if (!layer_->colors.ops.empty()) recolor_row(layer_->colors, row, columns.size());
}

LayerRows::Coverage LayerRows::coverage(int y, Columns columns) {
  if (covers_) return {coverage_.data(), 1};
  if (is_resampled_) {
    return {resampler_.columns.coverage.data(), resampler_.rows.coverage[std::size_t(y - resampler_.rows.begin)]};
  }
  oblique_.measure_coverage(y, columns, coverage_.data());
  return {coverage_.data(), 1};
}

}  // namespace flowrun::runtime
