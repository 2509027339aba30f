// Which shapes of graph can run.
#pragma once

#include <set>

#include "runtime/graph/graph.hpp"

namespace flowrun::runtime {

void check_wiring(const Graph& graph);

// The node and all that is upstream of it.
std::set<const GraphNode*> ancestry(const GraphNode& node);

// Several inputs that carry the same samples are joined by position. Those from different readers are merged.
bool is_join(const GraphNode& node);

}  // namespace flowrun::runtime
