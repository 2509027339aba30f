// Allocation on the current device, under the host's lock.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <flowrun/accelerator.hpp>
#include <utility>

#include "plugins/cuda/handles.hpp"

namespace flowrun::cuda {

inline cudaError_t allocate_memory(bool pinned, void** memory, std::size_t bytes,
                                   unsigned flags = cudaHostAllocDefault) {
  const DeviceLock lock;
  return pinned ? cudaHostAlloc(memory, bytes, flags) : cudaMalloc(memory, bytes);
}

inline cudaError_t release_memory(bool pinned, void* memory) {
  const DeviceLock lock;
  return pinned ? cudaFreeHost(memory) : cudaFree(memory);
}

// One buffer for batch after batch. Freeing stalls the devices, so it grows with a quarter to spare.
class GrowingMemory {
 public:
  explicit GrowingMemory(bool pinned) : pinned_(pinned) {}
  ~GrowingMemory() { release(); }
  GrowingMemory(const GrowingMemory&) = delete;
  GrowingMemory& operator=(const GrowingMemory&) = delete;

  // Not cleared, and valid until the next call.
  std::uint8_t* reserve(std::size_t bytes) {
    if (bytes > capacity_) {
      release();
      const std::size_t capacity = bytes + bytes / 4;
      void* memory = nullptr;
      check(allocate_memory(pinned_, &memory, capacity));
      memory_ = memory;
      capacity_ = capacity;
    }
    return static_cast<std::uint8_t*>(memory_);
  }

 private:
  void release() {
    if (std::exchange(capacity_, 0) > 0) release_memory(pinned_, memory_);
  }

  bool pinned_;
  void* memory_ = nullptr;
  std::size_t capacity_ = 0;
};

}  // namespace flowrun::cuda
