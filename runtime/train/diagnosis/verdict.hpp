// What holds a run back, and what to do about it. docs/slow.md has the rules.
#pragma once

#include "runtime/train/diagnosis/measures.hpp"

namespace flowrun::runtime {

struct Verdict {
  const GraphNode* node = nullptr;
  std::string kind;
  std::string evidence;
  std::vector<Remedy> remedies;

  // `node`, `kind`, `advice`, and the `flags` that follow the first remedy that has any.
  Value table() const;
};

// What costs the replicas most of their time, of all that is worth a user's attention; or else `computing`.
struct Setback {
  Activity activity = Activity::computing;
  double share = 0;
  bool lies_with_data = false;
};
Setback main_setback(const Measures& measures, const Budget& budget);

// Both need a stretch with samples in it.
Verdict judge_training(const ReplicaPlan& plan, const Measures& measures);
Verdict judge_data(const Assembly& assembly, const DataPath& path, const Measures& measures);

// The node with the longest stall for one of its limits, if that is much of the time in which anyone has waited.
std::optional<std::pair<std::size_t, Stall>> main_obstacle(const Measures& measures);

// For a replica that the others wait for. `group` is the number of neighbours in a batch that stay on one replica.
std::string straggler_advice(int replicas, int group);

// "bottleneck: train.decoder, ...", from such a table.
std::string verdict_text(const Value& verdict);

}  // namespace flowrun::runtime
