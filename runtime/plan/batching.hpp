// From a data path's readers and its batcher to the planner of its batches.
#pragma once

#include <string>

#include "runtime/plan/data_path.hpp"

namespace flowrun::runtime {

Planner plan_batches(const DataPath& path, std::int64_t seed);

// "in batches of 16"
std::string batching_text(const DataPath& path);

}  // namespace flowrun::runtime
