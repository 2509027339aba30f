// Threads that wait for slow storage in place of the engine's workers. There are none until a read needs one, and then
// as many as there have been reads under way at once, as far as the limit on open files allows.
#pragma once

#include <sched.h>

#include <condition_variable>
#include <deque>
#include <flowrun/storage.hpp>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/base/tracer.hpp"

namespace flowrun::runtime {

class IoPool {
 public:
  IoPool() = default;
  IoPool(const IoPool&) = delete;
  IoPool& operator=(const IoPool&) = delete;

  ~IoPool() {
    const std::scoped_lock lock(mutex_);
    is_closing_ = true;
    submitted_.notify_all();
  }

  // `job` must not throw. If this throws, the job will not run.
  void submit(std::function<void()> job) {
    std::unique_lock lock(mutex_);
    if (jobs_.size() >= free_ && threads_.size() < most_threads_) {
      threads_.emplace_back([this] { serve(); });
      ++free_;
    }
    jobs_.push_back(std::move(job));
    lock.unlock();  // or the thread would wake up only to wait for the lock
    submitted_.notify_one();
  }

 private:
  void serve() {
    thread_role = "I/O";
    // So that waking up, twice for each read, does not interrupt a worker. It is only advice.
    const sched_param no_priority{};
    ::sched_setscheduler(0, SCHED_BATCH, &no_priority);
    std::unique_lock lock(mutex_);
    while (true) {
      submitted_.wait(lock, [this] { return !jobs_.empty() || is_closing_; });
      if (jobs_.empty()) return;
      std::function<void()> job = std::move(jobs_.front());
      jobs_.pop_front();
      --free_;
      lock.unlock();
      std::exchange(job, nullptr)();
      lock.lock();
      ++free_;
    }
  }

  std::size_t most_threads_ = std::size_t(storage::concurrency());
  std::mutex mutex_;
  std::condition_variable submitted_;  // the one that takes a stop_token has a second lock, which all threads fight for
  std::deque<std::function<void()>> jobs_;
  bool is_closing_ = false;
  std::size_t free_ = 0;               // threads without a job
  std::vector<std::jthread> threads_;  // last, so that they end first
};

}  // namespace flowrun::runtime
