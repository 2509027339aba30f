// The time of worker processes, which compute in place of a thread that waits for them.
#pragma once

#include <atomic>
#include <ctime>

namespace flowrun::runtime {

struct WorkerTime {
  static inline thread_local double waited = 0;    // seconds, by this thread
  static inline std::atomic<double> computed = 0;  // seconds of CPU, by all
  static inline std::atomic<int> calls = 0;        // that are under way
};

// Of this process and its workers.
inline double cpu_seconds_with_workers() { return double(std::clock()) / CLOCKS_PER_SEC + WorkerTime::computed; }

}  // namespace flowrun::runtime
