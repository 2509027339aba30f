// What the process has fetched from remote storage, by which a verdict tells latency from bandwidth.
#pragma once

#include <cstdint>

#include "runtime/base/counters.hpp"

namespace flowrun::runtime {

struct Traffic {
  std::int64_t reads = 0;
  std::int64_t bytes = 0;
  double seconds = 0;       // summed over the reads
  double busy_seconds = 0;  // in which any was under way
  double quickest = 0;      // of all requests, and so about the round trip

  // On a full link, answers queue, and take much longer than a round trip.
  bool is_held_up_by_latency() const { return seconds < 2 * quickest * double(reads); }
};

Traffic traffic();

// Times a request, which counts only if it is answered.
class TimedRequest {
 public:
  // `bytes` is 0 for one that reads no data.
  explicit TimedRequest(std::size_t bytes) : bytes_(bytes) {}
  void answered() const;

 private:
  std::size_t bytes_;
  Clock::time_point began_ = Clock::now();
};

}  // namespace flowrun::runtime
