// Augmenters that act for a part of the run only.
#pragma once

#include "runtime/setup/data_path.hpp"

namespace flowrun::runtime {

// For a node with a span, between the streams before and after it. It refuses a stage that those after it rely on, and
// takes back the image size that the stage has announced.
void allow_for_absence(const Graph& graph, const DataPath& path, const GraphNode& node, const Value& before,
                       Value& after);

// Sets the nodes' `steps`, once the path has its sampler.
void plan_spans(const RunKeys& run, DataPath& path);

}  // namespace flowrun::runtime
