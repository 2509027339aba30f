// Batched nvJPEG: on the GPU's JPEG engines if it has any, and otherwise on its cores.
#pragma once

#include <flowrun/abi.h>
#include <nvjpeg.h>

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "plugins/cuda/jpeg_skips.hpp"
#include "plugins/cuda/memory.hpp"

namespace flowrun::cuda {

// It belongs to the device that is current when it is made, which must be so for every call, and for its end.
class JpegDecoder {
 public:
  JpegDecoder();

  // As flowrun_jpeg_regions has it. Only the engines decode regions in a batch, so the cores get whole images.
  void widen(std::span<const flowrun_jpeg> files, std::span<flowrun_rect> regions) const;

  // Both return once the files that they have taken are decoded, so there are never two batches under way.
  void decode(std::span<flowrun_jpeg> files, cudaStream_t stream);
  void decode(std::span<flowrun_jpeg> files, std::span<const flowrun_rect> regions, cudaStream_t stream);

 private:
  struct Destroy {
    void operator()(nvjpegHandle_t handle) const { nvjpegDestroy(handle); }
    void operator()(nvjpegJpegState_t state) const { nvjpegJpegStateDestroy(state); }
    void operator()(nvjpegJpegStream_t header) const { nvjpegJpegStreamDestroy(header); }
    void operator()(nvjpegDecodeParams_t settings) const { nvjpegDecodeParamsDestroy(settings); }
  };

  // The files that are taken, as nvJPEG wants them.
  struct Batch {
    std::vector<const unsigned char*> data;
    std::vector<std::size_t> lengths;
    std::vector<nvjpegImage_t> targets;
    std::vector<nvjpegDecodeParams_t> settings;
  };

  nvjpegDecodeParams_t settings_at(std::size_t index);
  bool can_take(const flowrun_jpeg& file, const flowrun_rect& region, nvjpegDecodeParams_t settings) const;
  void preallocate(std::span<const flowrun_jpeg> files);
  void pin(Batch& batch);
  nvjpegStatus_t start(Batch& batch, cudaStream_t stream) const;

  std::unique_ptr<nvjpegHandle, Destroy> handle_;
  std::unique_ptr<nvjpegJpegState, Destroy> state_;
  std::unique_ptr<nvjpegJpegStream, Destroy> header_;
  std::vector<std::unique_ptr<nvjpegDecodeParams, Destroy>> settings_;  // by place in the batch
  GrowingMemory pinned_files_{true};
  SkipDetector skips_;
  bool in_hardware_ = true;
  bool has_preallocated_ = false;
  bool warned_ = false;
};

}  // namespace flowrun::cuda
