#include "runtime/commands/profile/trials.hpp"

#include <flowrun/contracts/stream.hpp>

#include "runtime/train/replica_pool.hpp"
#include "runtime/train/training.hpp"

namespace flowrun::runtime {

Measures Trials::data_path(const DataPath& path, const Budget& budget, double seconds) {
  Engine engine(budget.threads);
  Pipeline pipeline(engine, path, budget);
  pipeline.start(next_, std::numeric_limits<std::int64_t>::max());
  // Batches come in bursts, so the clock goes by the samples that reach the last stage.
  const NodeLoad& last = path.nodes[path.last_place()].stage->load;
  const auto take_for = [&](double span) {
    const Clock::time_point start = Clock::now();
    do {
      for (int replica = 0; replica < budget.replicas; ++replica) pipeline.take(replica);
      next_ = path.sampler.after(next_);
    } while (seconds_since(start) < span && !is_stopped_());
    return Measures::of(path, last.samples);
  };
  const Measures cold = Measures::of(path, last.samples);
  const Measures warm = take_for(seconds / 5);
  const Measures end = take_for(seconds * 4 / 5);
  return end.since(end.samples > warm.samples ? warm : cold);
}

Trials::Steps Trials::repeated(const ReplicaPlan& plan, const std::optional<ReplicaTrial>& alone,
                               double seconds) const {
  Budget budget = plan.graph().budget();
  if (alone) budget.processes = budget.replicas = alone->replicas;
  const Sampler& sampler = plan.data().sampler;
  // Batches by length differ, and so may those of images without a fixed size, so several stand for them.
  const contract::FieldDescription image = contract::image_of(plan.data().stream);
  const bool differ = sampler.is_bucketed() || (!image.meaning.empty() && !image.size);
  const std::int64_t batches = differ ? std::min<std::int64_t>(4, sampler.batches_per_epoch()) : 1;
  Engine engine(budget.threads);
  Pipeline pipeline(engine, plan.data(), budget, plan.cuts());
  pipeline.start({}, batches);
  std::vector<std::vector<std::shared_ptr<Record>>> slices(std::size_t(budget.local_replicas()));
  double samples = 0;
  for (std::int64_t batch = 0; batch < batches; ++batch) {
    samples += double(sampler.size_of({0, batch}));
    for (int number = 0; auto& own : slices) own.push_back(std::make_shared<Record>(pipeline.take(number++).batch));
  }

  ReplicaPool replica_pool(engine, plan, alone);
  Steps steps{{.threads = alone ? alone->threads : budget.threads_per_replica(), .is_measured = true}};
  const auto note = [&](const OpenReplica& replica, const std::optional<contract::StepResult>& result) {
    if (replica.leads() && result && result->gradient_bytes) steps.gradient_bytes = double(*result->gradient_bytes);
  };
  const auto pass = [&](std::int64_t count) {
    const Clock::time_point start = Clock::now();
    replica_pool.each([&](OpenReplica& replica) {
      for (std::int64_t step = 0; step < count * batches; ++step) {
        const bool owes_result = replica.has_pending();
        note(replica, replica.train(slices[std::size_t(replica.number())][std::size_t(step % batches)], 1));
        if (owes_result) note(replica, replica.collect());
      }
      if (replica.has_pending()) note(replica, replica.collect());
    });
    return seconds_since(start);
  };
  pass(0);
  double once = pass(1);
  if (once < seconds / 4 || !plan.graph().devices().on_cpu()) once = pass(1);
  if (is_stopped_()) return steps;
  const auto count = std::int64_t(std::clamp(0.75 * seconds / once, 1.0, 1e4));
  const Measures before = Measures::of(plan, 0);
  const double to_a_batch = double(sampler.batch_size()) / (double(count) * samples);
  steps.costs.seconds = pass(count) * to_a_batch;
  const Measures spent = Measures::of(plan, 0).since(before);
  steps.costs.core_seconds = spent.cores.own * to_a_batch / budget.local_replicas();
  steps.exchange_seconds = steps.costs.seconds * spent.mean_share(Activity::exchange);
  return steps;
}

Measures Trials::fed(TrainingPlan& plan, double seconds) const {
  const Cluster one_process;
  Training training(plan, one_process, {});
  std::optional<Clock::time_point> warm;
  std::atomic<bool> is_over = false;
  training.run({.stop_signal = [&] { return is_over || is_stopped_() ? 1 : 0; },
                .on_report =
                    [&](const contract::Report& /*report*/, Record* /*snapshot*/) {
                      is_over = warm && seconds_since(*warm) > seconds;
                      warm = warm.value_or(Clock::now());
                    }});
  return training.steady_measures();
}

}  // namespace flowrun::runtime
