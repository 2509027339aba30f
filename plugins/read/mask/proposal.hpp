// What mask_reader answers when `flowrun init` asks it about a folder.
#pragma once

#include <flowrun/value.hpp>

namespace flowrun::read {

Value propose_masks(const Value& request);

}  // namespace flowrun::read
