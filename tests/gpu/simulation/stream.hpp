// A simulation of the few calls of CUDA, nvJPEG and NCCL that flowrun makes, so that the code around them runs in CI.
// It shows mistakes of order, lifetime and current device as we understand those libraries, and nothing about a real
// GPU.
//
// There are three devices, whose memory is the CPU's. A stream is a thread that runs late on purpose. The default
// stream runs at once, as LibTorch does on the CPU.
#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

struct CUstream_st {  // NOLINT(readability-identifier-naming)
 public:
  explicit CUstream_st(int number) : device(number) {}
  ~CUstream_st() { mark().wait(); }

  void add(std::function<void()> work) {
    const std::scoped_lock lock(mutex_);
    queue_.push_back(std::move(work));
    added_.notify_one();
  }

  // Ready once all that has been added so far is done.
  std::shared_future<void> mark() {
    const auto reached = std::make_shared<std::promise<void>>();
    std::shared_future<void> future = reached->get_future();
    add([reached] { reached->set_value(); });
    return future;
  }

  bool is_idle() {
    const std::scoped_lock lock(mutex_);
    return queue_.empty();
  }

  const int device;

 private:
  void serve(const std::stop_token& closing) {
    std::unique_lock lock(mutex_);
    while (added_.wait(lock, closing, [this] { return !queue_.empty(); })) {
      const std::function<void()> work = queue_.front();
      lock.unlock();
      std::this_thread::sleep_for(std::chrono::microseconds(50));
      work();
      lock.lock();
      queue_.pop_front();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any added_;
  std::deque<std::function<void()>> queue_;
  std::jthread thread_{[this](const std::stop_token& closing) { serve(closing); }};
};

namespace flowrun::simulation {

int current_device();

// Whether all those bytes lie in one allocation on that device.
bool is_on_device(const void* memory, std::size_t bytes, int device);
bool is_pinned(const void* memory, std::size_t bytes);

// What this process has asked of all devices. A test sets to 0 what it is about to count.
struct Counts {
  std::atomic<int> uploads;                  // one from pageable memory is refused
  std::atomic<int> downloads;                // to pinned memory or not
  std::atomic<int> pageable_downloads;       // each of which would make the host wait
  std::atomic<int> fills;                    // by cudaMemsetAsync
  std::atomic<int> waits;                    // of the host, for a stream or an event
  std::atomic<int> allocations;              // pinned or on a device
  std::atomic<std::int64_t> pinned_bytes;    // that are allocated now
  std::atomic<std::int64_t> decoded_pixels;  // by nvJPEG
};

Counts& counts();

}  // namespace flowrun::simulation
