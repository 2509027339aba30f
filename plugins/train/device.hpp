// Where a replica computes. It goes through LibTorch's interfaces for any device, so the same
// code serves a CPU, a GPU, and a device that a plugin has registered with LibTorch.
#pragma once

#include <ATen/ATen.h>
#include <c10/core/Event.h>

#include <flowrun/replica.hpp>
#include <optional>
#include <string>

namespace flowrun::train {

// Throws unless this LibTorch reaches that kind of device.
void check_reaches(const std::string& kind);

// From now on, LibTorch takes them from an Arena.
void keep_large_cpu_tensors();

inline at::Device torch_device(const Replica& replica) { return {replica.device}; }

// Whether work is queued, so that asking for a number costs a wait.
inline bool is_queued(const Replica& replica) { return replica.device != "cpu"; }

// A tensor on the replica's device, for the collective. It shares the memory, and must be dense.
Tensor lend(const Replica& replica, const at::Tensor& tensor);

// What LibTorch keeps for later, no one else can have. It waits for the device.
void release_cached_memory(at::Device device);

// Without a wait.
at::Tensor send_to_host(const at::Tensor& tensor);

// A point in the device's queue.
class Mark {
 public:
  explicit Mark(at::Device device, bool timed = false);

  // Sleeps until the device has got there.
  void wait() const;

  // Both must be `timed`, and reached. 0 on the CPU.
  double seconds_until(const Mark& later) const;

 private:
  std::optional<c10::Event> event_;
};

}  // namespace flowrun::train
