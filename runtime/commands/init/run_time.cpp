#include "runtime/commands/init/run_time.hpp"

#include <algorithm>
#include <cmath>
#include <flowrun/parameter.hpp>

#include "runtime/pipeline/pipeline.hpp"
#include "runtime/train/replica_pool.hpp"

namespace flowrun::runtime {
namespace {

// The run's work, in samples that are trained on. An evaluation is counted and not timed, since an untrained model
// would mislead: it finds objects everywhere, and ends no sentence.
double work_in_samples(const TrainingPlan& plan) {
  constexpr double forward_share = 0.4;  // of a training step; a third, and more with frozen layers
  const Sampler& sampler = plan.data().sampler;
  const auto steps = double(plan.steps());
  double samples = steps * double(sampler.samples_per_epoch()) / double(sampler.batches_per_epoch());
  for (const auto& [evaluator, path] : plan.validations()) {
    Interval every;
    detail::assign(every, evaluator->parameters["every"]);
    const double passes = std::ceil(steps / double(every.steps(sampler.batches_per_epoch())));
    samples += forward_share * passes * double(path->sampler.samples_per_epoch());
  }
  return samples;
}

}  // namespace

double estimate_run_time(const TrainingPlan& plan) {
  const Budget& budget = plan.graph().budget();
  const Sampler& sampler = plan.data().sampler;
  Engine engine(budget.threads);
  Pipeline pipeline(engine, plan.data(), budget, plan.cuts());
  ReplicaPool replica_pool(engine, plan);
  pipeline.start({}, plan.steps());

  std::int64_t done = 0;
  Position position;
  const auto train = [&](std::int64_t steps) {
    replica_pool.each([&](OpenReplica& replica) {
      for (std::int64_t step = done + 1; step <= done + steps; ++step) {
        const bool owes_result = replica.has_pending();
        replica.train(std::make_shared<Record>(pipeline.take(replica.number()).batch), step);
        if (owes_result) replica.collect();
      }
      if (replica.has_pending()) replica.collect();
    });
    // Batches by length hold about the same work, whatever their number of samples.
    double samples = 0;
    for (done += steps; steps > 0; --steps, position = sampler.after(position)) {
      samples += double(sampler.is_bucketed() ? sampler.batch_size() : sampler.size_of(position));
    }
    return samples;
  };

  train(1);  // which allocates memory and chooses kernels
  const double work = work_in_samples(plan);
  const Clock::time_point start = Clock::now();
  double samples = 0;
  for (std::int64_t steps = 1;;) {
    samples += train(steps);
    const double seconds = seconds_since(start);
    const double whole = work * seconds / samples;
    const auto affordable = std::int64_t((std::min(3.0, whole / 100) / seconds - 1) * double(done - 1));
    // Rounds grow, so that a device is seldom waited for.
    steps = std::min({affordable, done, plan.steps() - done});
    if (steps < 1) return whole;
  }
}

}  // namespace flowrun::runtime
