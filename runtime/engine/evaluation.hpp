// Passes over one validation chain. The replicas each evaluate their slices in place, and the evaluator gets the
// results in the order of the data, so that its metrics depend on neither timing nor the number of replicas.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>

#include "runtime/engine/pipeline.hpp"

namespace flowrun::runtime {

class Evaluation {
 public:
  Evaluation(Engine& engine, const DataPath& path, const Budget& budget, Stage& evaluator);

  // For the first replica.
  bool due(const Value& progress) const;

  // Every replica calls it, with a function that adds its predictions to a slice. The first replica gets the metrics;
  // the others get null, and do not wait for it.
  Value run(int replica, const std::function<void(Record&)>& predict);

 private:
  void submit(std::int64_t number, Record slice);

  Engine& engine_;
  Pipeline pipeline_;
  Stage& stage_;
  const flowrun_evaluator& evaluator_;
  std::int64_t batches_;
  int replicas_;

  std::mutex mutex_;
  std::condition_variable_any progressed_;
  std::int64_t added_ = 0;  // slices of this pass
};

}  // namespace flowrun::runtime
