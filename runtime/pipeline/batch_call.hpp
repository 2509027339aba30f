// One call of a stage on whole batches.
#pragma once

#include "runtime/plugin/stage.hpp"
#include "runtime/sample/record.hpp"

namespace flowrun::runtime {

// It also fails if the batch no longer has a row for each of its samples in every field, or has lost an attribute.
flowrun_status apply_to_batch(const Stage& stage, Record& batch, std::uint64_t key);

}  // namespace flowrun::runtime
