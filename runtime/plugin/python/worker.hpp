// A Python process that answers calls, one at a time. python/flowrun/stages/worker.py is what it runs.
#pragma once

#include <sys/types.h>

#include <memory>
#include <mutex>
#include <string>

#include "formats/channel.hpp"
#include "runtime/plugin/python/requests.hpp"

namespace flowrun::runtime {

class Worker : public std::enable_shared_from_this<Worker> {
 public:
  // A new interpreter. When it loses this process, it ends itself and all that it has started.
  static std::shared_ptr<Worker> spawn();

  Worker(Channel channel, pid_t process, std::shared_ptr<Worker> parent)
      : channel_(std::move(channel)), process_(process), parent_(std::move(parent)) {}
  ~Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  // A copy of it as it is now.
  std::shared_ptr<Worker> fork();

  // The name of a method of the worker, and its arguments. It throws what that raises, or says how the process has
  // died.
  Value call(const char* method, Value arguments = Value::table(), Requests requests = {});

  // From any thread. A copy then runs Python's exit handlers. One that was spawned ends all copies, whose calls fail.
  void finish(int most_milliseconds) const { channel_.hang_up(most_milliseconds); }

 private:
  Value exchange(const Value& message, Requests& requests, std::span<const int> passed);
  int reap();

  Channel channel_;
  pid_t process_;
  std::shared_ptr<Worker> parent_;
  std::mutex mutex_;
  std::string death_;  // once it has been reaped
};

}  // namespace flowrun::runtime
