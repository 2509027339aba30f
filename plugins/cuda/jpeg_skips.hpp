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
    const std::size_t job_bytes = files.size() * sizeof(flowrun_image_job);
    const std::size_t level_bytes = files.size() * levels_each * sizeof(float);
    std::uint8_t* const here = pinned_.reserve(job_bytes + level_bytes);
    std::uint8_t* const there = device_.reserve(job_bytes + level_bytes);
    auto* const jobs = reinterpret_cast<flowrun_image_job*>(here);
    for (std::size_t i = 0; i < files.size(); ++i) jobs[i] = probe(files[i], regions[i]);
    const Launch launch{reinterpret_cast<const flowrun_image_job*>(there), reinterpret_cast<float*>(there + job_bytes),
                        int(files.size()), probe_width, 1};
    check(cudaMemcpyAsync(there, here, job_bytes, cudaMemcpyDefault, stream));
    check(start_kernel(launch, stream));
    check(cudaMemcpyAsync(here + job_bytes, there + job_bytes, level_bytes, cudaMemcpyDefault, stream));
    wait_for(stream);
    const auto* levels = reinterpret_cast<const float*>(here + job_bytes);
    for (flowrun_jpeg& file : files) {
      if (std::all_of(levels, levels + levels_each, [](float level) { return level == unwritten; })) file.taken = 0;
      levels += levels_each;
    }
  }

 private:
  static constexpr std::uint8_t unwritten = 167;  // far from black, white and the greys that photos are padded with
  static constexpr int probe_width = 16;

  // It leaves the levels exactly as they are, and repeats the last pixel of a narrower region.
  static flowrun_image_job probe(const flowrun_jpeg& file, const flowrun_rect& region) {
    return {.pixels = file.taken != 0 ? file.pixels + std::ptrdiff_t{region.height - 1} * file.stride : nullptr,
            .width = std::min(region.width, probe_width),
            .height = 1,
            .stride = file.stride,
            .map = {1, 0, 0, 0, 1, 0},
            .deviation = {1, 1, 1}};
  }

  GrowingMemory pinned_{true};
  GrowingMemory device_{false};
};

}  // namespace flowrun::cuda
