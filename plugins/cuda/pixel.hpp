// Paints the canvases of a pass, one pixel to a thread. The GPU's kernels are this code, and the tests run it on the
// CPU over the same grids.
#pragma once

#include <flowrun/canvases.h>

#include <cstddef>
#include <cstring>

#include "plugins/cuda/layers.hpp"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

namespace flowrun::cuda {

// Both round to the nearest, and a tie to the even one.
FLOWRUN_ANYWHERE uint16_t bfloat16_bits(float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return uint16_t((bits + 0x7FFFU + (bits >> 16U & 1U)) >> 16U);
}

FLOWRUN_ANYWHERE uint16_t float16_bits(float value) {
#ifdef __CUDACC__
  const __half half = __float2half_rn(value);
#else
  __extension__ const auto half = static_cast<_Float16>(value);
#endif
  uint16_t bits = 0;
  memcpy(&bits, &half, sizeof bits);
  return bits;
}

FLOWRUN_ANYWHERE void count_one(uint32_t* count) {
#ifdef __CUDA_ARCH__
  atomicAdd(count, 1U);
#else
  ++*count;
#endif
}

FLOWRUN_ANYWHERE void store(const flowrun_canvas& canvas, std::ptrdiff_t pixel, std::ptrdiff_t channel, float level) {
  const std::ptrdiff_t at =
      canvas.channels_last != 0 ? 3 * pixel + channel : channel * canvas.width * canvas.height + pixel;
  const float value = (level - canvas.mean[channel]) / canvas.deviation[channel];
  if (canvas.dtype.bits == 8) {
    static_cast<uint8_t*>(canvas.target)[at] = uint8_t(whole_level(value));
  } else if (canvas.dtype.bits == 16) {
    static_cast<uint16_t*>(canvas.target)[at] =
        canvas.dtype.code == FLOWRUN_BFLOAT ? bfloat16_bits(value) : float16_bits(value);
  } else {
    static_cast<float*>(canvas.target)[at] = value;
  }
  if (canvas.histogram != nullptr) count_one(canvas.histogram + 256 * channel + whole_level(level));
}

// A row of a block is a warp, so its stores are adjacent.
inline constexpr int block_width = 32;
inline constexpr int block_height = 8;

// The grid has one axis, since CUDA limits the others to 65,535. It runs through the tiles of one canvas after another.
FLOWRUN_ANYWHERE int tiles_across(const flowrun_pass& pass) { return (pass.width + block_width - 1) / block_width; }
FLOWRUN_ANYWHERE int tiles_down(const flowrun_pass& pass) { return (pass.height + block_height - 1) / block_height; }
FLOWRUN_ANYWHERE int blocks_of(const flowrun_pass& pass) { return pass.count * tiles_down(pass) * tiles_across(pass); }

FLOWRUN_ANYWHERE void paint_pixel(const flowrun_pass& pass, int block, int thread_x, int thread_y) {
  const int band = block / tiles_across(pass);
  const flowrun_canvas& canvas = pass.canvases[band / tiles_down(pass)];
  const int x = block % tiles_across(pass) * block_width + thread_x;
  const int y = band % tiles_down(pass) * block_height + thread_y;
  if (x >= canvas.width || y >= canvas.height) return;
  const Rgb color = levels_at(canvas, x, y);
  const std::ptrdiff_t pixel = std::ptrdiff_t{y} * canvas.width + x;
  store(canvas, pixel, 0, color.r);
  store(canvas, pixel, 1, color.g);
  store(canvas, pixel, 2, color.b);
}

// The second kernel has a block for each canvas, and a thread for each channel.
FLOWRUN_ANYWHERE void make_table(const flowrun_pass& pass, int block, std::ptrdiff_t channel) {
  const flowrun_canvas& canvas = pass.canvases[block];
  if (canvas.histogram != nullptr) {
    flowrun_table_of(canvas.histogram, &canvas.effect, channel, canvas.table + 256 * channel);
  }
}

// What the kernels do, one thread after another.
inline void run_on_host(const flowrun_pass& pass) {
  for (int block = 0; block < blocks_of(pass); ++block) {
    for (int y = 0; y < block_height; ++y) {
      for (int x = 0; x < block_width; ++x) paint_pixel(pass, block, x, y);
    }
  }
  for (int i = 0; pass.has_histograms != 0 && i < 3 * pass.count; ++i) make_table(pass, i / 3, i % 3);
}

}  // namespace flowrun::cuda
