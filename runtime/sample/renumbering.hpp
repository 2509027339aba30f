#pragma once

#include "runtime/sample/record.hpp"

namespace flowrun::runtime {

// Turns a reader's labels and class maps into the run's. `numbers` has the run's number for each of the reader's.
void renumber_classes(Record& sample, std::span<const std::int64_t> numbers);

}  // namespace flowrun::runtime
