// How long a run will take on this machine, from its first steps.
#pragma once

#include "runtime/setup/training_plan.hpp"

namespace flowrun::runtime {

// In seconds, with the evaluations. It takes two steps or more, for about 3 s or a hundredth of the run, and keeps
// nothing.
double estimate_run_time(const TrainingPlan& plan);

}  // namespace flowrun::runtime
