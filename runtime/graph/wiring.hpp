// Which shapes of graph can run.
#pragma once

#include <set>

#include "runtime/graph/graph.hpp"

namespace flowrun::runtime {

void check_wiring(const Graph& graph);

// The node and all that is upstream of it.
std::set<const GraphNode*> ancestry(const GraphNode& node);

// The stages on whole batches that follow a batcher, in their order, with those that are switched off.
std::vector<const GraphNode*> batch_stages_after(const GraphNode& batcher);

// The last of those, or else the batcher.
const GraphNode& end_of_data(const GraphNode& batcher);

// The trainer or evaluator that gets a batcher's batches, if it has that role. Otherwise null.
const GraphNode* consumer_of(const GraphNode& batcher, Role role);

// The batcher whose batches a live trainer or evaluator gets.
const GraphNode& batcher_before(const GraphNode& consumer);

// Several inputs that carry the same samples are joined by position. Those from different readers are merged.
bool is_join(const GraphNode& node);

}  // namespace flowrun::runtime
