// The JPEG engines have been seen to pass over a file and report success, which would leave an earlier photo under its
// labels. So all room is filled with one level first, and a file whose last row still starts with it goes to the CPU.
// So does a photo that really has that grey there, which costs only time.
#pragma once

#include <cuda_runtime_api.h>
#include <flowrun/abi.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "plugins/cuda/handles.hpp"
#include "plugins/cuda/kernel.hpp"
#include "plugins/cuda/memory.hpp"

namespace flowrun::cuda {

// For the current device. `regions` has the part of each file that its `pixels` are room for.
class SkipDetector {
 public:
  // Rooms that follow each other are filled together, so those of a slice take one call.
  static void fill(std::span<const flowrun_jpeg> files, std::span<const flowrun_rect> regions, cudaStream_t stream) {
    for (std::size_t i = 0; i < files.size();) {
      std::uint8_t* const first = files[i].pixels;
      std::size_t bytes = 0;
      for (; i < files.size() && files[i].pixels == first + bytes; ++i) {
        bytes += std::size_t(files[i].stride) * std::size_t(regions[i].height);
      }
      check(cudaMemsetAsync(first, unwritten, bytes, stream));
    }
  }

  // Waits for the stream, and clears `taken` for the files that it has passed over. The image kernel gathers the starts
  // of their last rows as a batch of small images, which then comes back in one copy.
  void find(std::span<flowrun_jpeg> files, std::span<const flowrun_rect> regions, cudaStream_t stream) {
    constexpr auto levels_each = std::size_t{3} * probe_width;
    const std::size_t canvas_bytes = files.size() * sizeof(flowrun_canvas);
    const std::size_t sent_bytes = canvas_bytes + files.size() * sizeof(flowrun_layer);
    const std::size_t level_bytes = files.size() * levels_each;
    std::uint8_t* const here = pinned_.reserve(sent_bytes + level_bytes);
    std::uint8_t* const there = device_.reserve(sent_bytes + level_bytes);
    for (std::size_t i = 0; i < files.size(); ++i) {
      reinterpret_cast<flowrun_layer*>(here + canvas_bytes)[i] = probe(files[i], regions[i]);
      reinterpret_cast<flowrun_canvas*>(here)[i] = {
          .layers = reinterpret_cast<flowrun_layer*>(there + canvas_bytes) + i,
          .target = there + sent_bytes + i * levels_each,
          .layer_count = 1,
          .width = probe_width,
          .height = 1,
          .dtype = {FLOWRUN_UINT, 8, 1},
          .deviation = {1, 1, 1}};
    }
    check(cudaMemcpyAsync(there, here, sent_bytes, cudaMemcpyDefault, stream));
    check(start_kernels({reinterpret_cast<flowrun_canvas*>(there), int(files.size()), probe_width, 1, 0}, stream));
    check(cudaMemcpyAsync(here + sent_bytes, there + sent_bytes, level_bytes, cudaMemcpyDefault, stream));
    wait_for(stream);
    const std::uint8_t* levels = here + sent_bytes;
    for (flowrun_jpeg& file : files) {
      if (std::all_of(levels, levels + levels_each, [](std::uint8_t level) { return level == unwritten; })) {
        file.taken = 0;
      }
      levels += levels_each;
    }
  }

 private:
  static constexpr std::uint8_t unwritten = 167;  // far from black, white and the greys that photos are padded with
  static constexpr int probe_width = 16;

  // It leaves the levels exactly as they are, and repeats the last pixel of a narrower region.
  static flowrun_layer probe(const flowrun_jpeg& file, const flowrun_rect& region) {
    return {.pixels = file.taken != 0 ? file.pixels + std::ptrdiff_t{region.height - 1} * file.stride : nullptr,
            .width = std::min(region.width, probe_width),
            .height = 1,
            .stride = file.stride,
            .filter = FLOWRUN_FILTER_NEAREST,
            .covers = 1,
            .map = {1, 0, 0, 0, 1, 0},
            .opacity = 1};
  }

  GrowingMemory pinned_{true};
  GrowingMemory device_{false};
};

}  // namespace flowrun::cuda
