#include "runtime/plan/budget.hpp"

#include <oneapi/tbb/info.h>

#include <cstdlib>
#include <string>

namespace flowrun::runtime {

Budget make_budget(const RunKeys& run) {
  return {run.threads.value_or(tbb::info::default_concurrency()), run.replicas.value_or(1),
          std::size_t(run.memory.value_or(Bytes{}).count)};
}

void announce_to_libraries(const Budget& budget) {
  const std::string share = std::to_string(budget.threads_per_replica());
  ::setenv("OMP_NUM_THREADS", share.c_str(), 1);
  ::setenv("MKL_NUM_THREADS", share.c_str(), 1);
  ::setenv("OPENCV_FOR_THREADS_NUM", "1", 1);  // the engine already runs one sample per thread
}

}  // namespace flowrun::runtime
