// A checkpoint's model, set up behind one data path.
#pragma once

#include "runtime/commands/predict/cut_graph.hpp"
#include "runtime/setup/replica_plan.hpp"
#include "runtime/train/replica_pool.hpp"

namespace flowrun::runtime {

class StoredPlan : public ReplicaPlan {
 public:
  // `graph` is made of the cut's document. `folder` is the run's. Only if the user `trusts` it may a stage execute code
  // from there.
  StoredPlan(const Graph& graph, const CutGraph& cut, Record snapshot, const std::filesystem::path& folder,
             bool trusts);

  const Value& stored() const { return snapshot_.attributes; }

  // Sets up the graph's evaluator.
  Stage& add_evaluator();

  // Gives every replica the weights.
  void load(ReplicaPool& replica_pool);

 private:
  Record snapshot_;
};

}  // namespace flowrun::runtime
