// What a user must know of a chain that has stages on whole batches.
#pragma once

#include "runtime/setup/data_path.hpp"
#include "runtime/setup/streams.hpp"

namespace flowrun::runtime {

// Says nothing of a path without any, and neither does the next.
void tell_of_batch_stages(const Graph& graph, const DataPath& path, const Streams& streams);

// `noun` is what each slice is for, as in "replica".
void tell_that_slices_matter(const DataPath& path, int slices, const char* noun);

}  // namespace flowrun::runtime
