// Progress and reports
#pragma once

#include <flowrun/contracts/step_result.hpp>

namespace flowrun::contract {

// An evaluator's `due` gets this after each step.
struct Progress {
  std::int64_t step = 0;             // The step that has just been taken, from 1.
  std::int64_t steps = 0;            // The steps of the whole run.
  std::int64_t steps_per_epoch = 0;  // The steps of one pass over the training data.
  double seconds = 0;                // The time since this start of the run.
  std::int64_t epoch = 0;            // The step's epoch, from 0.
  std::int64_t position = 0;         // The samples consumed in that epoch.
  std::int64_t samples = 0;          // The samples consumed in the whole run.

  FLOWRUN_MEMBERS(step, steps, steps_per_epoch, seconds, epoch, position, samples)
};

// This is the best evaluation so far.
struct Best {
  std::int64_t step = 0;  // The step that it followed.
  Value metrics;          // The report's `metrics` at that step.

  FLOWRUN_MEMBERS(step, metrics)
};

// These are the attributes of the report that observers get after each step. What an observer adds stays for later
// reports, also after a restart.
struct Report : Progress {
  std::optional<StepResult> train;    // The step's result, or in `review` the one before while that is pending.
  Value evaluation = Value::table();  // The metrics by chain, if this step has been evaluated.
  // The latest metrics by chain, with their tables only after an evaluation, in the final report and in a snapshot.
  Value metrics = Value::table();
  bool final = false;                // True if the run ends or stops with this report.
  bool interrupted = false;          // True if a signal has made it final.
  bool repeated = false;             // True if this step has been reported before, as when a failure follows it.
  std::optional<ByName<bool>> owed;  // The chains whose evaluation has failed or was broken off.

  // An observer's `review` may set:
  std::optional<Best> best;         // The best evaluation so far.
  std::optional<bool> wants_norms;  // True to have `norms` set in the next batch.
  // Why the run should end early, as done. Once that takes effect, `steps` equals `step`.
  std::optional<std::string> stop_reason;

  FLOWRUN_MEMBERS(step, steps, steps_per_epoch, seconds, epoch, position, samples, train, evaluation, metrics, final,
                  interrupted, repeated, owed, best, wants_norms, stop_reason)
};

}  // namespace flowrun::contract
