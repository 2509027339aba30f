// From a data path's readers and its batcher to the sampler of its batches.
#pragma once

#include <string>

#include "runtime/setup/data_path.hpp"

namespace flowrun::runtime {

Sampler plan_batches(const DataPath& path, std::int64_t seed);

// "in batches of 16"
std::string batching_text(const DataPath& path);

// Of a reader with `count` samples. Null if it has none.
std::shared_ptr<const BlockLayout> blocks_of(const GraphNode& node, const Stage& reader, std::int64_t count,
                                             const Value& at_once);

}  // namespace flowrun::runtime
