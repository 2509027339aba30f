// Passes over one validation chain. The replicas each evaluate their slices in place, and the evaluator gets the
// results in the order of the data, so that its metrics depend on neither timing nor the number of replicas.
#pragma once

#include <condition_variable>
#include <flowrun/contracts/report.hpp>
#include <functional>
#include <mutex>
#include <optional>

#include "runtime/cluster/cluster.hpp"
#include "runtime/pipeline/pipeline.hpp"
#include "runtime/train/analysis.hpp"

namespace flowrun::runtime {

class Evaluation {
 public:
  Evaluation(Engine& engine, const DataPath& path, const Budget& budget, Stage& evaluator, const Cluster& cluster);

  // Has each pass analysed for the report. All processes call it, or none.
  void analyse(ReplicaPlan& plan, const DataPath& path) { analysis_.emplace(plan, path, stage_, cluster_); }

  // For the first replica: what Analysis::finish has given for the last pass.
  Value take_analysis() { return std::exchange(analysed_, {}); }

  // For the first replica.
  bool due(const contract::Progress& progress) const;

  // Every replica calls it, with its number in this process and a function that adds its predictions to a slice. The
  // first replica of all gets the metrics, and the others null. `goes_on` is asked before each slice is taken, and must
  // give all the same answer. Once it says no, all get nothing, and there can be no further pass.
  std::optional<Value> run(int replica, const std::function<void(Record&)>& predict,
                           const std::function<bool(Pipeline&)>& goes_on = {});

  Pipeline& pipeline() { return pipeline_; }

 private:
  void submit(std::int64_t number, Record slice);
  void add(Record& slice) const;

  Engine& engine_;
  const Cluster& cluster_;
  Pipeline pipeline_;
  Stage& stage_;
  const flowrun_evaluator& evaluator_;
  std::int64_t batches_;
  int replicas_;  // of this process
  std::optional<Analysis> analysis_;
  Value analysed_;

  std::mutex mutex_;
  std::condition_variable_any progressed_;
  std::int64_t added_ = 0;  // slices of this pass
  std::vector<Record> unsent_;
};

}  // namespace flowrun::runtime
