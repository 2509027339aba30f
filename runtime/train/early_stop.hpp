// An observer's decision to end a run is kept in checkpoints. It holds for the settings that it was made under.
#pragma once

#include <flowrun/contracts/snapshot.hpp>

#include "runtime/setup/training_plan.hpp"

namespace flowrun::runtime {

// Of their stages and parameters, which the run's own hash leaves out.
std::string observers_hash(const TrainingPlan& plan);

contract::StopSettings stop_settings(const TrainingPlan& plan);

// Takes a decision that was made under other settings out of a snapshot's attributes. A run that --resume has changed
// then goes on. If only observers have changed, the report still ends the run, but has no reason until one gives it.
void drop_outdated_stop(Value& attributes, const contract::StopSettings& now);

}  // namespace flowrun::runtime
