// The keys that the runtime adds to a stage's own, by the kind of that stage.
#pragma once

#include <array>

#include <flowrun/value.hpp>

#include "runtime/plugin/plugin.hpp"

namespace flowrun::runtime {

// The declarations of ReaderKeys for a reader, of SpanKeys for a transform, and none for the others.
Value keys_of_its_kind(const Plugin& plugin);

// A plugin that also works on samples is taken for that.
bool works_on_batches(const Plugin& plugin);

// The NodeKeys that such a stage cannot have.
inline constexpr std::array sample_keys{"shares", "allow_unaligned", "queue"};

}  // namespace flowrun::runtime
