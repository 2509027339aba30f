// What the report shows of an evaluation beside its metrics: the task's charts, and the worst samples. Images never
// leave their process, so each process keeps pictures of its own worst, and the first merges those.
#pragma once

#include <flowrun/task.h>

#include "runtime/cluster/cluster.hpp"
#include "runtime/setup/replica_plan.hpp"

namespace flowrun::runtime {

// A failure here costs the report that part, and the run goes on.
class Analysis {
 public:
  Analysis(ReplicaPlan& plan, const DataPath& path, const Stage& evaluator, const Cluster& cluster);

  // Gets this process's evaluated slices, in the order of the data.
  void add(const Record& slice, std::int64_t batch);

  // All processes call it, before the evaluator ends the pass. The first gets the keys of contract::Charts and
  // `worst`, or null if there is nothing to show.
  Value finish();

 private:
  void rank(const Record& slice, std::int64_t batch);
  Value charts() const;
  void complain(const std::string& problem);

  const Cluster& cluster_;
  const Stage* task_ = nullptr;
  flowrun_task functions_{};
  std::unique_ptr<Stage> exhibits_;  // null if the task ranks no samples
  std::vector<Value> worst_;         // of this pass and process, the worst first
  std::optional<std::string> failure_;
  bool has_complained_ = false;
};

}  // namespace flowrun::runtime
