// What a graph says of its training batches, for choosing the number of GPUs.
#pragma once

#include "runtime/device/division.hpp"
#include "runtime/graph/graph.hpp"

namespace flowrun::runtime {

// Blank without a trainer's batcher, or if that is not the built-in one. The wiring need not have been checked.
BatchShape batch_shape_of(const Graph& graph);

}  // namespace flowrun::runtime
