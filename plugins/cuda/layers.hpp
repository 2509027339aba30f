// What the layers of a canvas give at one of its pixels, as <flowrun/canvases.h> defines it.
#pragma once

#include <flowrun/canvases.h>

#include <cmath>
#include <cstddef>

#include "plugins/cuda/colors.hpp"

namespace flowrun::cuda {

// One axis of a layer's window, as an output pixel sees it.
struct Footprint {
  float center;  // in units where pixel i is centred on i
  float slope;   // from there to the units of the filter
  int first, last;
  float coverage;  // the share of the output pixel that is visible
};

// `row` is that axis's row of the layer's map.
FLOWRUN_ANYWHERE Footprint footprint(const flowrun_layer& layer, const float* row, float x, float y, int length,
                                     float low, float high) {
  const float position = row[0] * x + row[1] * y + row[2];
  if (layer.filter == FLOWRUN_FILTER_NEAREST) {
    const int pixel = int(clamp(position, 0, float(length - 1)));
    return {float(pixel), 1, pixel, pixel, position >= low && position < high ? 1.0F : 0.0F};
  }
  const float step = sqrtf(row[0] * row[0] + row[1] * row[1]);
  const float center = clamp(position, 0, float(length)) - 0.5F;
  const float widening = layer.is_oblique != 0 ? 1 : fmaxf(1, step);
  const float radius = layer.filter == FLOWRUN_FILTER_BICUBIC ? 2 * widening : widening;
  const float beyond = layer.is_oblique != 0 ? 2 : 0;
  return {center, 1 / widening, int(floorf(fmaxf(center - radius + 1, -beyond))),
          int(floorf(fminf(center + radius, float(length - 1) + beyond))),
          fmaxf(0, fminf(0.5F, (position - low) / step) + fminf(0.5F, (high - position) / step))};
}

FLOWRUN_ANYWHERE float weight_of(const flowrun_layer& layer, const Footprint& axis, int pixel) {
  const float x = fabsf(float(pixel) - axis.center) * axis.slope;
  if (layer.filter != FLOWRUN_FILTER_BICUBIC) return 1 - x;
  return x < 1 ? (1.5F * x - 2.5F) * x * x + 1 : ((2.5F - 0.5F * x) * x - 4) * x + 2;
}

// Beyond the window, its outermost pixels repeat.
FLOWRUN_ANYWHERE Rgb pixel_at(const flowrun_layer& layer, int x, int y) {
  const auto inside = [](int at, int length) { return std::ptrdiff_t{at < 0 ? 0 : at < length ? at : length - 1}; };
  const uint8_t* pixel = layer.pixels + inside(y, layer.height) * layer.stride + 3 * inside(x, layer.width);
  return {float(pixel[0]), float(pixel[1]), float(pixel[2])};
}

FLOWRUN_ANYWHERE Rgb resample(const flowrun_layer& layer, const Footprint& across, const Footprint& down) {
  Rgb sum{0, 0, 0};
  float total = 0;
  for (int j = down.first; j <= down.last; ++j) {
    const float row_weight = weight_of(layer, down, j);
    for (int i = across.first; i <= across.last; ++i) {
      const float weight = row_weight * weight_of(layer, across, i);
      sum = added(sum, weight, pixel_at(layer, i, j));
      total += weight;
    }
  }
  return clamped({sum.r / total, sum.g / total, sum.b / total});
}

// The smoothed image has the weight 5 in the middle, and 1 for each neighbour. The outermost pixels stay as they are.
FLOWRUN_ANYWHERE Rgb sharpened(const flowrun_layer& layer, int x, int y) {
  const Rgb own = pixel_at(layer, x, y);
  if (x == 0 || y == 0 || x == layer.width - 1 || y == layer.height - 1) return own;
  Rgb distance = added({0, 0, 0}, 9, own);
  for (int i = 0; i < 9; ++i) distance = added(distance, -1, pixel_at(layer, x + i % 3 - 1, y + i / 3 - 1));
  return clamped(added(own, layer.sharpen / 13, distance));
}

// In levels of 255.
FLOWRUN_ANYWHERE Rgb levels_at(const flowrun_canvas& canvas, int x, int y) {
  Rgb sum{0, 0, 0};
  float left = 1;
  for (int number = canvas.layer_count - 1; number >= 0 && left > 0; --number) {
    const flowrun_layer& layer = canvas.layers[number];
    const float* visible = layer.visible;
    const Footprint across =
        footprint(layer, layer.map, float(x) + 0.5F, float(y) + 0.5F, layer.width, visible[0], visible[2]);
    const Footprint down =
        footprint(layer, layer.map + 3, float(x) + 0.5F, float(y) + 0.5F, layer.height, visible[1], visible[3]);
    const float coverage = layer.covers != 0 ? 1 : across.coverage * down.coverage;
    if (coverage == 0) continue;
    Rgb color{layer.color[0], layer.color[1], layer.color[2]};
    if (layer.pixels != nullptr) color = layer.sharpen != 0 ? sharpened(layer, x, y) : resample(layer, across, down);
    for (int i = 0; i < layer.color_count; ++i) color = recolor(color, layer.colors[i], layer.tables);
    const float share = layer.opacity < 1 ? coverage * layer.opacity * left : fminf(coverage, left);
    sum = added(sum, share, color);
    left -= share;
  }
  return added(sum, left, {canvas.fill[0], canvas.fill[1], canvas.fill[2]});
}

}  // namespace flowrun::cuda
