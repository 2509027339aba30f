// The NCCL communicators of this process: one for each GPU, with a stream of its own. A thread watches over them.
//
// They are blocking ones, since NCCL starts a thread for every group of calls on the other kind. A call returns once
// its kernels are on the streams. An abort frees the communicator, so it must not fall into a call: both take one lock,
// and a call that never returns ends the process.
#pragma once

#include <nccl.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <flowrun/processes.hpp>
#include <flowrun/tensor.hpp>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "plugins/cuda/handles.hpp"

namespace flowrun::reduce {

enum class Operation : std::uint8_t { sum, broadcast };

class NcclLinks {
 public:
  NcclLinks(const Processes& processes, std::size_t replicas);
  ~NcclLinks();
  NcclLinks(const NcclLinks&) = delete;
  NcclLinks& operator=(const NcclLinks&) = delete;

  void set_timeout(double seconds) { timeout_ = Seconds(seconds); }

  // Each replica calls these two for itself. The first puts its next exchange behind what is on its device's default
  // stream, and the second puts that stream behind its exchanges so far.
  void follow_default_stream(std::size_t replica, int device);
  void lead_default_stream(std::size_t replica);

  // One replica starts an exchange for all, with a tensor of each, and its device stays current. The first exchange
  // connects to the other processes.
  void start(std::size_t caller, Operation operation, std::span<const Tensor> tensors);

  // Throws if an exchange has been broken off, so that its result is unsound.
  void check_sound() const;

  // From any thread. Exchanges that all have started get a moment to end.
  void abort();

 private:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  struct Link {
    int device = -1;
    cuda::Stream stream;
    cuda::Event inputs_ready;
    cuda::Event results_ready;
    cuda::Event probe;  // the watcher's
    Clock::time_point probed;
    ncclComm_t communicator = nullptr;
  };

  // These run under the lock.
  void connect(std::size_t caller);
  template <class Call>
  void for_all_at_once(const Call& call);
  void look_for_faults();
  void break_off(const std::string& failure);

  void watch(const std::stop_token& closing);
  void end_if_stuck(const std::stop_token& closing) const;

  Processes processes_;
  Seconds timeout_{600};
  ncclConfig_t settings_ = NCCL_CONFIG_INITIALIZER;
  std::vector<Link> links_;  // by replica of this process

  std::mutex mutex_;
  bool connected_ = false;
  std::atomic<bool> aborted_ = false;
  std::atomic<bool> failed_ = false;
  std::string failure_;                  // never changes once `failed_` is set
  std::atomic<std::int64_t> looks_ = 0;  // by the watcher, or 0 while there is none
  std::atomic<std::int64_t> calls_ = 0;  // their beginnings and ends, so it is odd while a thread is in NCCL
  std::jthread watcher_;
  std::jthread last_resort_;
};

}  // namespace flowrun::reduce
