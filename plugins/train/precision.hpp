// What a trainer tells the run of how it rounds.
#pragma once

#include "plugins/train/settings.hpp"

namespace flowrun::train {

bool cpu_has_bf16();

// Puts them into the stream, and warns of what is slow or not repeatable.
void announce_numerics(const Settings& settings, Setup& setup);

// The remedies for a slow model that both trainers have.
void suggest_faster_steps(const Settings& settings, Setup& setup);

}  // namespace flowrun::train
