#include "runtime/pipeline/read_ahead.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <cmath>
#include <ctime>

#include "runtime/base/counters.hpp"
#include "runtime/base/worker_time.hpp"

namespace flowrun::runtime {
namespace {

// In seconds. Below it, handing a read to another thread costs about what it saves.
constexpr double slow_read = 200e-6;

// About the least that a worker spends on an image, so the window covers the fastest pipelines.
constexpr double seconds_per_sample = 250e-6;

struct ThreadUse {
  double seconds = 0;
  long sleeps = 0;

  static ThreadUse now() {
    timespec clock{};
    ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &clock);
    rusage usage{};
    ::getrusage(RUSAGE_THREAD, &usage);
    return {double(clock.tv_sec) + double(clock.tv_nsec) * 1e-9 + WorkerTime::waited, usage.ru_nvcsw};
  }
};

}  // namespace

double ReadAhead::time(const std::function<void()>& read) {
  const bool watched = last_was_long_.load(std::memory_order_relaxed);
  const ThreadUse before = watched ? ThreadUse::now() : ThreadUse{};
  const Clock::time_point start = Clock::now();
  read();
  const double elapsed = seconds_since(start);
  if (watched != (elapsed >= slow_read)) last_was_long_.store(!watched, std::memory_order_relaxed);
  if (!watched || elapsed < slow_read) return 0;
  const ThreadUse after = ThreadUse::now();
  return after.sleeps > before.sleeps ? std::max(0.0, elapsed - (after.seconds - before.seconds)) : 0;
}

void ReadAhead::note(double seconds_asleep) {
  constexpr double weight = 1.0 / 8;
  const bool slow = seconds_asleep >= slow_read;
  if (!slow && slow_share_ < 0.01) return;  // so that fast reads write to nothing that threads share
  slow_share_ = std::lerp(slow_share_.load(), slow ? 1.0 : 0.0, weight);
  if (slow) latency_ = latency_ == 0 ? seconds_asleep : std::lerp(latency_.load(), seconds_asleep, weight);
}

int ReadAhead::window(int threads) const {
  constexpr double least_share = 0.3;  // three slow reads in a row
  return slow_share_ < least_share ? 0
                                   : int(std::min(widest_window_, threads * std::ceil(latency_ / seconds_per_sample)));
}

}  // namespace flowrun::runtime
