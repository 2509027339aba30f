// A trainer and what joins its replicas, set up behind some data paths.
#pragma once

#include <vector>

#include "runtime/base/time_split.hpp"
#include "runtime/setup/assembly.hpp"
#include "runtime/setup/task.hpp"

namespace flowrun::runtime {

class ReplicaPlan {
 public:
  Assembly& assembly() { return assembly_; }
  const Assembly& assembly() const { return assembly_; }
  const Graph& graph() const { return assembly_.graph(); }
  const DataPath& data() const { return assembly_.paths().front(); }
  const GraphNode& trainer() const { return *trainer_; }

  // Null if the graph has none.
  Stage* collective() const { return collective_; }

  // As the trainer and the collective have set them in their streams.
  Cuts cuts() const;
  const Value& numerics() const { return assembly_.stream(*trainer_)[&contract::Stream::numerics]; }
  const Value& exchange() const { return exchange_; }

  contract::TaskDisplay display() const {
    return display_of(find_task(assembly_.stream(*trainer_), graph().catalog()));
  }

  // By rank. Those of other processes are as they were last gathered.
  std::deque<TimeSplit>& time_splits() const { return time_splits_; }

  // Makes the replicas' exchanges fail, instead of waiting for one that has.
  void abort_exchanges() const;

 protected:
  // Refuses a graph without a trainer.
  static const GraphNode& trainer_of(const Graph& graph);

  ReplicaPlan(const Graph& graph, const std::vector<const GraphNode*>& batchers, Restored restored = {})
      : trainer_(&trainer_of(graph)),
        assembly_(graph, batchers, std::move(restored)),
        time_splits_(std::size_t(graph.budget().replicas)) {}

  // The settings of every node after a batcher.
  Value settings_for(std::int64_t steps) const;

  // Two lines that show how the path normalises its images otherwise than the training, or nothing.
  std::string other_normalization(const DataPath& path) const;

  void add_trainer(const Value& run, const Value& stream);
  Stage& add_evaluator(const GraphNode& evaluator, const DataPath& path, Value run);

 private:
  const GraphNode* trainer_;
  Assembly assembly_;
  Stage* collective_ = nullptr;
  Value exchange_;
  mutable std::deque<TimeSplit> time_splits_;
};

}  // namespace flowrun::runtime
