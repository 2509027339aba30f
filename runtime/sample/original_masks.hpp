#pragma once

#include "runtime/sample/record.hpp"

namespace flowrun::runtime {

// Adds the field that <flowrun/original_masks.hpp> describes, if the sample has a class map or a mask for each box.
// Once a stage has written to those, they count as they are now.
void add_original_masks(Record& sample);

}  // namespace flowrun::runtime
