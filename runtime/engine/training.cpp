#include "runtime/engine/training.hpp"

#include <algorithm>
#include <format>
#include <thread>

#include "formats/json.hpp"

namespace flowrun::runtime {
namespace {

// What the replicas add up after each step. Only the first one looks at clocks and signals, so all act alike.
constexpr std::size_t samples_vote = 0;
constexpr std::size_t stop_vote = 1;
constexpr std::size_t first_due_vote = 2;

std::vector<ObserverNode> open_observers(TrainingPlan& plan, const std::filesystem::path& folder) {
  std::vector<ObserverNode> nodes;
  for (const GraphNode* node : plan.graph().active(Role::observer)) {
    Stage& stage = plan.assembly().stage(*node);
    stage.check(stage.ability<flowrun_observer>(FLOWRUN_OBSERVER).open(stage.instance(), folder.c_str()));
    nodes.push_back({node, &stage});
  }
  return nodes;
}

}  // namespace

// One replica of the trainer plugin.
class Training::Worker {
 public:
  Worker(const TrainingPlan& plan, int rank)
      : stage_(plan.assembly().stage(plan.trainer())), trainer_(stage_.ability<flowrun_trainer>(FLOWRUN_TRAINER)) {
    const Budget& budget = plan.graph().budget();
    flowrun_replica setup{
        sizeof(flowrun_replica), rank, budget.replicas, budget.threads_per_replica(), "cpu", nullptr, nullptr};
    if (budget.replicas > 1) {
      setup.collective = &plan.collective()->ability<flowrun_collective>(FLOWRUN_COLLECTIVE);
      setup.collective_instance = plan.collective()->instance();
    }
    stage_.check(trainer_.open(stage_.instance(), &setup, &replica_));
  }
  ~Worker() { trainer_.close(replica_); }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  Value train(Record& slice, std::int64_t step) const {
    const BusyTimer timer(&stage_.load);
    Value result;
    stage_.check(trainer_.train(replica_, &slice, step, result.receiver()), std::format("step {}", step));
    stage_.load.samples += std::int64_t(slice.attributes["keys"].size());
    return result;
  }

  void evaluate(Record& slice) const { stage_.check(trainer_.evaluate(replica_, &slice), "an evaluation"); }
  void load(Record& snapshot) const { stage_.check(trainer_.load(replica_, &snapshot), "the checkpoint"); }
  void save(Record& snapshot) const { stage_.check(trainer_.save(replica_, &snapshot), "a snapshot"); }

 private:
  Stage& stage_;
  const flowrun_trainer& trainer_;
  void* replica_ = nullptr;
};

Training::Training(TrainingPlan& plan, const std::filesystem::path& folder)
    : plan_(plan),
      engine_(plan.graph().budget().threads),
      pipeline_(engine_, plan.data(), plan.graph().budget()),
      observers_(engine_, open_observers(plan, folder)),
      report_(Value::table({{"step", 0}, {"samples", 0}, {"metrics", Value::table()}})) {
  for (const auto& [evaluator, path] : plan.validations()) {
    evaluations_.emplace_back(engine_, *path, plan.graph().budget(), plan.assembly().stage(*evaluator));
  }
  if (plan.store() != nullptr) restore(*plan.store());
  report_.entry("steps") = plan.steps();
  report_.entry("steps_per_epoch") = plan.data().planner.batches_per_epoch();
}

void Training::restore(Stage& store) {
  Record snapshot;
  std::int32_t found = 0;
  store.check(store.ability<flowrun_store>(FLOWRUN_STORE).restore(store.instance(), &snapshot, &found));
  if (found == 0) return;
  const Value& before = snapshot.attributes["stream"]["classes"];
  if (const Value& now = plan_.assembly().stream(plan_.trainer())["classes"]; before != now) {
    throw Refusal(
        std::format("the checkpoint knows the classes {}, but the data has {}\n  start a new run with --fresh",
                    to_json(before), to_json(now)));
  }
  report_ = snapshot.attributes["report"];
  restored_ = std::move(snapshot);
}

void Training::forget_scores() {
  report_.erase("best");
  report_.entry("metrics") = Value::table();
}

// After the last batch that was consumed, whatever had been prefetched. It is kept in samples, which still means
// something if --resume has changed the batch size.
Position Training::resumed_position() const {
  if (!restored_) return {};
  const Planner& planner = plan_.data().planner;
  const std::int64_t epoch = report_["epoch"].integer();
  const std::int64_t consumed = report_["position"].integer();
  return consumed >= planner.samples_per_epoch() ? Position{epoch + 1, 0}
                                                 : Position{epoch, consumed / planner.batch_size()};
}

void Training::run(const Hooks& hooks) {
  const std::int64_t done = report_["step"].integer();
  const std::int64_t last = std::min(plan_.steps(), hooks.stop_after.value_or(plan_.steps()));
  if (done >= last && done < plan_.steps()) return;
  const int replicas = plan_.graph().budget().replicas;
  replicas_loading_ = replicas;
  started_ = Clock::now();
  pipeline_.start(resumed_position(), std::max<std::int64_t>(0, last - done));

  // Only a replica's own failure breaks off a step. After any other, the step ends, and its weights can be saved.
  const auto or_release_the_others = [&](const auto& work) {
    const bool finished = engine_.attempt(work);
    const Stage* stage = plan_.collective();
    if (!finished && stage != nullptr) stage->ability<flowrun_collective>(FLOWRUN_COLLECTIVE).abort(stage->instance());
  };
  std::vector<std::jthread> threads;
  or_release_the_others([&] {
    for (int rank = 0; rank < replicas; ++rank) {
      threads.emplace_back([&, rank] { or_release_the_others([&] { run_replica(rank, done + 1, hooks); }); });
    }
  });
  threads.clear();
  observers_.drain();
  engine_.rethrow();
}

// For work between steps. If it fails, the weights are still sound, so they are saved before the run ends.
template <class Work>
auto Training::or_save(const Worker& worker, int rank, std::int64_t first_step, const Hooks& hooks, const Work& work) {
  std::optional<decltype(work())> result;
  engine_.attempt([&] { result = work(); });
  if (!result) {
    if (rank == 0 && report_["step"].integer() >= first_step) publish(worker, Value::table(), true, hooks);
    engine_.rethrow();
  }
  return std::move(result).value();
}

void Training::run_replica(int rank, std::int64_t first_step, const Hooks& hooks) {
  const Worker worker(plan_, rank);
  if (restored_) worker.load(*restored_);
  if (--replicas_loading_ == 0) restored_.reset();
  const bool leads = rank == 0;
  const std::vector<double> all_due(evaluations_.size(), 1);
  // The checkpoint is at the end already: only the last evaluation is owed.
  if (first_step > plan_.steps()) {
    const Value evaluation = evaluate(worker, rank, all_due);
    if (leads) publish(worker, evaluation, true, hooks);
    return;
  }

  for (std::int64_t step = first_step;; ++step) {
    const Clock::time_point began = Clock::now();
    auto [position, slice] = or_save(worker, rank, first_step, hooks, [&] {
      // Either all begin the step, or the first replica fails here, where it can still save. They meet before they
      // take, since that sets the workers off, and a replica would then wait for a core too.
      pipeline_.wait(rank);
      agree(rank, {0});
      return pipeline_.take(rank);
    });
    const double waited = seconds_since(began);
    const Value result = worker.train(slice, step);
    std::vector<double> votes =
        leads ? cast_votes(step, hooks) : std::vector<double>(first_due_vote + evaluations_.size());
    votes[samples_vote] = double(slice.attributes["keys"].size());
    slice = Record();
    votes = agree(rank, std::move(votes));

    if (leads) {
      const Planner& planner = plan_.data().planner;
      times_.waiting += waited;
      times_.training += seconds_since(began) - waited;
      times_.samples += std::int64_t(votes[samples_vote]);
      report_.entry("epoch") = position.epoch;
      report_.entry("position") = std::min((position.batch + 1) * planner.batch_size(), planner.samples_per_epoch());
      report_.entry("samples") = report_["samples"].integer() + std::int64_t(votes[samples_vote]);
      report_.entry("train") = result;
    }
    const bool done = step == plan_.steps();
    const bool final = done || votes[stop_vote] > 0;
    const std::span<const double> due =
        done ? std::span(all_due) : std::span<const double>(votes).subspan(first_due_vote);
    const Value evaluation = or_save(worker, rank, first_step, hooks, [&] { return evaluate(worker, rank, due); });
    if (leads) publish(worker, evaluation, final, hooks);
    if (final) return;
  }
}

std::vector<double> Training::cast_votes(std::int64_t step, const Hooks& hooks) {
  report_.entry("step") = step;
  report_.entry("seconds") = seconds_since(started_);
  std::vector<double> votes(first_due_vote);
  votes[stop_vote] = hooks.stop_requested() || step == hooks.stop_after ? 1 : 0;
  for (const Evaluation& evaluation : evaluations_) votes.push_back(evaluation.due(report_) ? 1 : 0);
  return votes;
}

std::vector<double> Training::agree(int rank, std::vector<double> votes) const {
  if (plan_.graph().budget().replicas == 1) return votes;
  const Stage& stage = *plan_.collective();
  const Tensor tensor = Tensor::over(std::span(votes));
  const flowrun_tensor raw = tensor.raw();
  stage.check(stage.ability<flowrun_collective>(FLOWRUN_COLLECTIVE).sum(stage.instance(), rank, &raw));
  return votes;
}

Value Training::evaluate(const Worker& worker, int rank, std::span<const double> due) {
  const Clock::time_point began = Clock::now();
  Value metrics = Value::table();
  for (std::size_t i = 0; i < evaluations_.size(); ++i) {
    if (due[i] == 0) continue;
    metrics.entry(plan_.validations()[i].evaluator->chain) =
        evaluations_[i].run(rank, [&](Record& slice) { worker.evaluate(slice); });
  }
  if (rank == 0) times_.evaluating += seconds_since(began);
  return metrics;
}

void Training::publish(const Worker& worker, const Value& evaluation, bool final, const Hooks& hooks) {
  report_.entry("seconds") = seconds_since(started_);
  report_.entry("final") = final;
  report_.entry("evaluation") = evaluation;
  for (const std::string& chain : evaluation.keys()) report_.entry("metrics").entry(chain) = evaluation[chain];

  Record report;
  report.attributes = report_;
  const bool wants_snapshot = observers_.review(report);
  report_ = report.attributes;
  hooks.on_report(report_);
  const auto take_snapshot = [&] {
    Record snapshot;
    snapshot.attributes = Value::table({{"report", report_}, {"stream", plan_.assembly().stream(plan_.trainer())}});
    worker.save(snapshot);
    return snapshot;
  };
  observers_.publish(std::move(report), wants_snapshot ? std::function<Record()>(take_snapshot) : nullptr);
}

}  // namespace flowrun::runtime
