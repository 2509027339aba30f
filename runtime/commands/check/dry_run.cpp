#include "runtime/commands/check/dry_run.hpp"

#include <flowrun/contracts/batch.hpp>
#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/pipeline/pipeline.hpp"
#include "runtime/train/replica_pool.hpp"

namespace flowrun::runtime {
namespace {

// A graph that is meant for GPUs may be checked on a laptop, where its batch would take minutes, or all the memory.
DataPath with_affordable_batches(DataPath path) {
  constexpr std::int64_t most_on_a_cpu = 8;
  if (!path.devices->on_cpu() || path.sampler.batch_size() <= most_on_a_cpu) return path;
  std::vector<Mixture> readers;
  readers.reserve(path.readers.size());
  while (readers.size() < path.readers.size()) readers.push_back(path.all_of(readers.size()));
  path.sampler = Sampler(Mixture::of(std::move(readers)), true, Random(0), most_on_a_cpu, /*in_pairs=*/true);
  return path;
}

class FirstBatch {
 public:
  FirstBatch(Engine& engine, const DataPath& path, const Budget& budget, Cuts cuts)
      : path_(with_affordable_batches(path)), pipeline_(engine, path_, budget, cuts) {
    pipeline_.start({}, 1);
    for (int replica = 0; replica < budget.local_replicas(); ++replica) {
      slices_.push_back(std::make_shared<Record>(pipeline_.take(replica).batch));
      samples_ += slices_.back()->attributes[&contract::Batch::keys].size();
    }
  }

  const std::vector<std::shared_ptr<Record>>& slices() const { return slices_; }
  const std::shared_ptr<Record>& slice_of(const OpenReplica& replica) const {
    return slices_.at(std::size_t(replica.number()));
  }
  std::size_t samples() const { return samples_; }

 private:
  DataPath path_;
  Pipeline pipeline_;
  std::vector<std::shared_ptr<Record>> slices_;
  std::size_t samples_ = 0;
};

Value try_step(ReplicaPool& replica_pool, const FirstBatch& batch) {
  Value outcome = Value::table({{"samples", batch.samples()}});
  replica_pool.each([&](OpenReplica& replica) {
    const contract::StepResult result = replica.train_and_wait(batch.slice_of(replica), 1);
    replica.settle();
    if (replica.leads()) outcome.entry("loss") = to_value(result.loss);
  });
  return outcome;
}

Value try_evaluation(ReplicaPool& replica_pool, const FirstBatch& batch, const Stage& stage) {
  replica_pool.each([&](OpenReplica& replica) {
    if (Record& slice = *batch.slice_of(replica); !slice.fields().empty()) replica.evaluate(slice);
  });
  const auto& evaluator = stage.ability<flowrun_evaluator>(FLOWRUN_EVALUATOR);
  for (const std::shared_ptr<Record>& slice : batch.slices()) {
    if (!slice->fields().empty()) stage.check(evaluator.add(stage.instance(), slice.get()));
  }
  Value metrics;
  if (batch.samples() > 0) stage.check(evaluator.finish(stage.instance(), metrics.receiver()));
  return Value::table({{"samples", batch.samples()}});
}

}  // namespace

Value dry_run(TrainingPlan& plan, const std::set<const DataPath*>& paths) {
  const Budget& budget = plan.graph().budget();
  Engine engine(budget.threads);
  std::deque<FirstBatch> batches;  // a replica that has failed may still hold its slice
  ReplicaPool replica_pool(engine, plan);
  Value chains = Value::table();
  if (paths.contains(&plan.data())) {
    const FirstBatch& batch = batches.emplace_back(engine, plan.data(), budget, plan.cuts());
    chains.entry(plan.data().batcher().chain) = try_step(replica_pool, batch);
  }
  for (const auto& [evaluator, path] : plan.validations()) {
    if (!paths.contains(path)) continue;
    const FirstBatch& batch = batches.emplace_back(engine, *path, budget, Cuts{});
    chains.entry(evaluator->chain) = try_evaluation(replica_pool, batch, plan.assembly().stage(*evaluator));
  }
  return chains;
}

std::vector<std::string> dry_run_lines(const Value& chains) {
  std::vector<std::string> parts;
  for (const std::string& chain : chains.keys()) {
    const Value& outcome = chains[chain];
    parts.push_back(formatted("{} {} of {}", outcome.contains("loss") ? "took a step on" : "was evaluated on",
                              counted(outcome["samples"].integer(), "sample"), chain));
    if (outcome["loss"].is_number()) parts.back() += formatted(", at a loss of {:.3g}", outcome["loss"].real());
  }
  if (parts.empty()) return {};
  return {"the model " + join(parts, ", and ")};
}

}  // namespace flowrun::runtime
