// What `flowrun init` makes of images with a table.
#pragma once

#include <flowrun/value.hpp>

namespace flowrun::read {

// As `recognize`.
Value propose_table(const Value& request);

}  // namespace flowrun::read
