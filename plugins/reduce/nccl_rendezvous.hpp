// Where the replicas of a process meet, so that one of them can start an exchange for all.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <flowrun/error.hpp>
#include <mutex>

namespace flowrun::reduce {

class Rendezvous {
 public:
  // The last to arrive runs its `action`, and never sleeps. The others sleep once, until that has returned. If it
  // throws, then all do, now and at every later meeting.
  template <class Action>
  void meet(std::size_t parties, const Action& action) {
    std::unique_lock lock(mutex_);
    if (error_) std::rethrow_exception(error_);
    const std::uint64_t meeting = held_;
    if (++arrived_ == parties) {
      try {
        action();
        arrived_ = 0;
        ++held_;
      } catch (...) {
        error_ = std::current_exception();
      }
      ended_.notify_all();
    }
    ended_.wait(lock, [&] { return held_ != meeting || error_ != nullptr; });
    if (held_ == meeting) std::rethrow_exception(error_);
  }

  // From any thread. It waits for an action that has begun, so a meeting succeeds either for all or for none.
  void abort() {
    const std::scoped_lock lock(mutex_);
    if (!error_) error_ = std::make_exception_ptr(Error("another replica has failed"));
    ended_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable ended_;
  std::size_t arrived_ = 0;
  std::uint64_t held_ = 0;  // meetings that have succeeded
  std::exception_ptr error_;
};

}  // namespace flowrun::reduce
