// The colour operations of the GPU's kernel, on one pixel.
#pragma once

#include <flowrun/canvases.h>

#include <cmath>
#include <cstddef>

namespace flowrun::cuda {

struct Rgb {
  float r, g, b;
};

FLOWRUN_ANYWHERE float clamp(float value, float low, float high) { return fminf(fmaxf(value, low), high); }
FLOWRUN_ANYWHERE Rgb clamped(const Rgb& in) { return {clamp(in.r, 0, 255), clamp(in.g, 0, 255), clamp(in.b, 0, 255)}; }
FLOWRUN_ANYWHERE int whole_level(float level) { return int(rintf(clamp(level, 0, 255))); }

// sum + weight * more
FLOWRUN_ANYWHERE Rgb added(const Rgb& sum, float weight, const Rgb& more) {
  return {sum.r + weight * more.r, sum.g + weight * more.g, sum.b + weight * more.b};
}

FLOWRUN_ANYWHERE float mix(const float* row, const Rgb& in) {
  return clamp(row[0] * in.r + row[1] * in.g + row[2] * in.b + row[3], 0, 255);
}

// At a fixed hue and value, each channel's distance from the value grows with the saturation, until one reaches 0.
FLOWRUN_ANYWHERE Rgb saturate(const Rgb& in, float value, float chroma, float factor) {
  const float gain = fminf(factor, value / chroma);
  return {fmaxf(value + (in.r - value) * gain, 0), fmaxf(value + (in.g - value) * gain, 0),
          fmaxf(value + (in.b - value) * gain, 0)};
}

// Hues are in sixths of a turn. A channel is at the value within one of its own hue, and at the least beyond two.
FLOWRUN_ANYWHERE float level_at(float hue, float own_hue, float value, float chroma) {
  const float away = hue - own_hue;
  return value - chroma * clamp(fabsf(away - 6 * rintf(away / 6)) - 1, 0, 1);
}

FLOWRUN_ANYWHERE Rgb turn_hue(const Rgb& in, float value, float chroma, float degrees) {
  float hue = 4 + (in.r - in.g) / chroma;
  if (value == in.g) hue = 2 + (in.b - in.r) / chroma;
  if (value == in.r) hue = (in.g - in.b) / chroma;
  hue += degrees / 60;
  return {level_at(hue, 0, value, chroma), level_at(hue, 2, value, chroma), level_at(hue, 4, value, chroma)};
}

FLOWRUN_ANYWHERE Rgb recolor(const Rgb& in, const flowrun_color_op& op, const uint8_t* tables) {
  if (op.kind == FLOWRUN_COLOR_MATRIX) return {mix(op.values, in), mix(op.values + 4, in), mix(op.values + 8, in)};
  if (op.kind == FLOWRUN_COLOR_TABLE) {
    const uint8_t* table = tables + std::ptrdiff_t(op.values[0]) * FLOWRUN_TABLE_LENGTH;
    return {float(table[whole_level(in.r)]), float(table[256 + whole_level(in.g)]),
            float(table[512 + whole_level(in.b)])};
  }
  const float value = fmaxf(in.r, fmaxf(in.g, in.b));
  if (op.kind == FLOWRUN_COLOR_VALUE) return added({0, 0, 0}, fminf(op.values[0], 255 / fmaxf(value, 1e-6F)), in);
  const float chroma = value - fminf(in.r, fminf(in.g, in.b));
  if (chroma < 1e-6F) return in;
  return op.kind == FLOWRUN_COLOR_SATURATION ? saturate(in, value, chroma, op.values[0])
                                             : turn_hue(in, value, chroma, op.values[0]);
}

}  // namespace flowrun::cuda
