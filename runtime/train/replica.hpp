// One replica of the trainer plugin. All calls come from the thread that made it.
#pragma once

#include <deque>
#include <flowrun/contracts/batch.hpp>
#include <flowrun/contracts/step_result.hpp>
#include <memory>
#include <optional>

#include "formats/formatted.hpp"
#include "runtime/base/worker_time.hpp"
#include "runtime/sample/record.hpp"
#include "runtime/setup/replica_plan.hpp"
#include "runtime/train/timed_collective.hpp"

namespace flowrun::runtime {

// To time a replica as the first of several, without the others.
struct ReplicaTrial {
  int replicas = 1;
  int threads = 1;
};

class OpenReplica {
 public:
  // `number` counts within this process.
  OpenReplica(const ReplicaPlan& plan, int number, const std::optional<ReplicaTrial>& trial = std::nullopt)
      : stage_(plan.assembly().stage(plan.trainer())),
        trainer_(stage_.ability<flowrun_trainer>(FLOWRUN_TRAINER)),
        collective_(plan.graph().budget().replicas > 1 && !trial ? plan.collective() : nullptr),
        number_(number),
        rank_(plan.graph().budget().first_replica() + number),
        time_(plan.time_splits().at(std::size_t(rank_))),
        timed_collective_(collective_, time_) {
    thread_role = formatted("replica {}", rank_);
    time_.tracer = plan.assembly().tracer();
    const Budget& budget = plan.graph().budget();
    const auto [count, threads] = trial.value_or(ReplicaTrial{budget.replicas, budget.threads_per_replica()});
    const Devices& devices = plan.graph().devices();
    const char* device = devices.on_cpu() ? "cpu" : devices.own().at(std::size_t(number)).id.c_str();
    const ValueView exchange(plan.exchange());
    const flowrun_replica setup{
        sizeof(flowrun_replica), rank_,         count, threads, device, count > 1 ? &TimedCollective::table() : nullptr,
        &timed_collective_,      exchange.get()};
    stage_.check(trainer_.open(stage_.instance(), &setup, &replica_));
  }
  ~OpenReplica() { trainer_.close(replica_); }
  OpenReplica(const OpenReplica&) = delete;
  OpenReplica& operator=(const OpenReplica&) = delete;

  int number() const { return number_; }
  bool leads() const { return rank_ == 0; }
  TimeSplit& time() const { return time_; }

  // Gives nothing if the device is still at work. The slice is then kept until its result is collected.
  std::optional<contract::StepResult> train(const std::shared_ptr<Record>& slice, std::int64_t step) {
    contract::StepResult result =
        compute(step, [&](flowrun_receiver answer) { return trainer_.train(replica_, slice.get(), step, answer); });
    stage_.load.samples += contract::sample_count(slice->attributes);
    if (!result.pending.value_or(false)) return result;
    if (trainer_.collect == nullptr) throw Error("a trainer that leaves a step pending needs `collect`");
    pending_.emplace_back(step, slice);
    return std::nullopt;
  }

  contract::StepResult train_and_wait(const std::shared_ptr<Record>& slice, std::int64_t step) {
    const std::optional<contract::StepResult> result = train(slice, step);
    return result ? *result : collect();
  }

  bool has_pending() const { return !pending_.empty(); }

  // The oldest result that is pending.
  contract::StepResult collect() {
    contract::StepResult result =
        compute(pending_.front().first, [&](flowrun_receiver answer) { return trainer_.collect(replica_, answer); });
    pending_.pop_front();
    return result;
  }

  void settle() const {
    if (trainer_.settle != nullptr) stage_.check(trainer_.settle(replica_));
  }

  void evaluate(Record& slice) const { stage_.check(trainer_.evaluate(replica_, &slice), "an evaluation"); }
  void load(Record& snapshot) const { stage_.check(trainer_.load(replica_, &snapshot), "the checkpoint"); }
  void save(Record& snapshot) const { stage_.check(trainer_.save(replica_, &snapshot), "a snapshot"); }

  // The sums of all replicas' votes.
  std::vector<double> agree(std::vector<double> votes) const {
    if (collective_ == nullptr) return votes;
    const Tensor tensor = Tensor::over(std::span(votes));
    const flowrun_tensor raw = tensor.raw();
    collective_->check(
        collective_->ability<flowrun_collective>(FLOWRUN_COLLECTIVE).sum(collective_->instance(), rank_, &raw));
    return votes;
  }

 private:
  template <class Call>
  contract::StepResult compute(std::int64_t step, const Call& call) {
    Value answer;
    {
      const TimeSplit::Spell spell = time_.spend(Activity::computing);
      const BusyTimer timer(&stage_.load);
      stage_.check(call(answer.receiver()), formatted("step {}", step));
    }
    auto result = from_value<contract::StepResult>(answer);
    WorkerTime::computed += result.worker_seconds.value_or(0);
    if (result.overlap_seconds) time_.rebook(Activity::waiting, Activity::computing, *result.overlap_seconds);
    if (result.exchange_seconds) time_.rebook(Activity::computing, Activity::exchange, *result.exchange_seconds);
    return result;
  }

  Stage& stage_;
  const flowrun_trainer& trainer_;
  const Stage* collective_;
  int number_;
  int rank_;
  TimeSplit& time_;
  TimedCollective timed_collective_;
  void* replica_ = nullptr;
  std::deque<std::pair<std::int64_t, std::shared_ptr<Record>>> pending_;  // steps, with their slices
};

}  // namespace flowrun::runtime
