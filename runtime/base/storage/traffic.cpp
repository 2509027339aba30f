#include "runtime/base/storage/traffic.hpp"

#include <algorithm>
#include <mutex>

namespace flowrun::runtime {
namespace {

std::mutex traffic_mutex;
Traffic traffic_so_far;
Clock::time_point last_answer;

}  // namespace

Traffic traffic() {
  const std::scoped_lock lock(traffic_mutex);
  return traffic_so_far;
}

void TimedRequest::answered() const {
  const double seconds = seconds_since(began_);
  const std::scoped_lock lock(traffic_mutex);
  Traffic& all = traffic_so_far;
  all.quickest = all.quickest > 0 ? std::min(all.quickest, seconds) : seconds;
  if (bytes_ == 0) return;
  ++all.reads;
  all.bytes += std::int64_t(bytes_);
  all.seconds += seconds;
  all.busy_seconds += seconds_since(std::max(began_, last_answer));
  last_answer = Clock::now();
}

}  // namespace flowrun::runtime
