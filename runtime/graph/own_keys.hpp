// The keys that the runtime adds to a stage's own, by the kind of that stage.
#pragma once

#include <flowrun/value.hpp>

#include "runtime/plugin/plugin.hpp"

namespace flowrun::runtime {

// The declarations of ReaderKeys for a reader, of SpanKeys for a transform, and none for the others.
Value keys_of_its_kind(const Plugin& plugin);

}  // namespace flowrun::runtime
