// A step's result
#pragma once

#include <flowrun/contract.hpp>

namespace flowrun::contract {

// These are the L2 norms of one layer in one step.
struct Norms {
  double weight = 0;    // The norm of its weights before the step.
  double gradient = 0;  // The norm of its gradients before clipping.
  double update = 0;    // The norm of the change in its weights.

  FLOWRUN_MEMBERS(weight, gradient, update)
};

// A trainer's `train` and `collect` return this. Any other key goes to `metrics.jsonl` too.
struct StepResult {
  std::optional<bool> pending;          // True, and the only key, if the device is still at work on the step.
  std::optional<double> loss;           // The mean loss over all replicas.
  std::optional<double> learning_rate;  // The rate of this step.
  std::optional<double> gradient_norm;  // The joint L2 norm of the gradients before clipping.
  std::optional<double> accuracy;       // The share of right answers, which the progress bar shows.
  std::optional<double> perplexity;     // The exponential of the cross entropy, which the progress bar shows.
  std::optional<std::int64_t> tokens;   // The tokens of all replicas, from which the run's tokens/s come.
  std::optional<bool> skipped;          // True if the step has changed no weight.
  std::optional<double> loss_scale;     // In fp16, what the loss was multiplied by for the backward pass.

  // `metrics.jsonl` leaves out:
  std::optional<std::int64_t> gradient_bytes;  // The bytes that a replica has exchanged.
  std::optional<double> exchange_seconds;      // How long a device has waited for the exchange.
  std::optional<double> overlap_seconds;       // How long it has computed while the replica was in none of its calls.
  std::optional<double> worker_seconds;        // The CPU time of the replica's other processes since its last result.
  std::optional<ByName<Norms>> layers;         // The norms of each layer, if the batch has `norms` set.

  FLOWRUN_MEMBERS(pending, loss, learning_rate, gradient_norm, accuracy, perplexity, tokens, skipped, loss_scale,
                  gradient_bytes, exchange_seconds, overlap_seconds, worker_seconds, layers)
};

}  // namespace flowrun::contract
