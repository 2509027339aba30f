// Lays one sample over another, with its objects.
#pragma once

#include <flowrun/abi.h>

#include "runtime/sample/record.hpp"

namespace flowrun::runtime {

// As abi.h describes it. `other` may be a copy of `sample`.
void paste(Record& sample, Record other, const flowrun_paste& request);

}  // namespace flowrun::runtime
