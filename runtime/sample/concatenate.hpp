#pragma once

#include <span>

#include "runtime/sample/record.hpp"

namespace flowrun::runtime {

// Joins the replicas' slices into the global batch: the one that a single replica would have got.
Record concatenate(std::span<Record> slices);

}  // namespace flowrun::runtime
