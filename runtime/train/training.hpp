// The loop of the replicas: take a slice, train, agree on what comes next, evaluate, report.
#pragma once

#include <atomic>
#include <deque>
#include <filesystem>
#include <functional>
#include <optional>

#include "runtime/setup/training_plan.hpp"
#include "runtime/train/diagnosis/measures.hpp"
#include "runtime/train/early_stop.hpp"
#include "runtime/train/evaluation.hpp"
#include "runtime/train/observers.hpp"
#include "runtime/train/replica.hpp"
#include "runtime/train/run_metrics.hpp"
#include "runtime/train/slice_barrier.hpp"

namespace flowrun::runtime {

// Of the first replica, since this process started training.
struct TrainingTimes {
  double waiting = 0;  // for data
  double training = 0;
  double evaluating = 0;
  std::int64_t samples = 0;           // of all replicas
  std::int64_t tokens = 0;            // likewise, if the trainer counts them
  std::int64_t overflowed_steps = 0;  // skipped since the loss scale was too large
};

// Where a run stands. A checkpoint holds this and the run's metrics, as the keys of a report.
struct RunState {
  contract::Progress progress;             // with a `step` of 0 for a new run
  ByName<bool> owed;                       // the chains whose evaluation of that step has not ended
  Value notes = Value::table();            // the keys that observers have added
  std::optional<std::string> stop_reason;  // an observer's; only the first replica's thread may use it
};

class Training {
 public:
  struct Hooks {
    std::function<int()> stop_signal;  // 0 for none; every replica asks
    std::optional<std::int64_t> stop_after;
    // Gets each report before the observers do, on the first replica's thread, and its snapshot or null.
    std::function<void(const contract::Report& report, Record* snapshot)> on_report;
    // Gets that replica's first slice, and some of each evaluation's with their predictions, numbered from 0.
    std::function<void(const DataPath& path, const Record& slice, int number)> on_slice;
    // Gets the charts and the worst samples of each evaluation, on that thread too.
    std::function<void(const DataPath& path, std::int64_t step, Value analysis)> on_analysis;
    // Follows each checkpoint, on the thread that has written it.
    std::function<void()> on_saved;
  };

  // The first process opens the observers, reads the folder's last checkpoint if it has one, and hands it to the
  // others. They never touch the folder, and get no reports.
  Training(TrainingPlan& plan, const Cluster& cluster, const std::filesystem::path& folder);

  // At first, both are the checkpoint's.
  const RunState& state() const { return state_; }
  const RunMetrics& metrics() const { return metrics_; }

  // The lines that the checkpoint holds in place of metrics.jsonl.
  const std::string& unlogged() const { return unlogged_; }

  const TrainingTimes& times() const { return times_; }

  // Of the steps after the first, which warms up, and without the last evaluation and checkpoint, which are no choice.
  // For the first replica's thread, or once the run has ended.
  Measures steady_measures() const;

  // That stopped the run, in whichever process, or 0.
  int signal() const { return signal_; }

  // Whether the checkpoint was saved before its step's evaluation, or at the run's end. `run` then begins with that.
  bool owes_evaluation() const { return state_.progress.step >= plan_.steps() || had_ended_ || !state_.owed.empty(); }

  // For when --resume has changed how the run is validated.
  void forget_scores() { metrics_ = {metrics_.train}; }

  // Returns when the run is done or has stopped, and the observers have seen all of it.
  void run(const Hooks& hooks);

  // Ends the reading ahead. False if a read hangs, as the destructor then would.
  bool close();

 private:
  void restore();
  Measures measures() const;  // since the beginning
  void run_replica(OpenReplica& replica, const Hooks& hooks);
  template <class Work>
  auto or_save(OpenReplica& replica, const Hooks& hooks, const Work& work);
  void note_step(std::int64_t step, Position position, const std::optional<contract::StepResult>& result);
  void note_result(const contract::StepResult& result);
  void count_samples(Position position, std::optional<std::int64_t> voted);
  void cast_votes(const OpenReplica& replica, std::int64_t step, const Hooks& hooks, std::vector<double>& votes);
  SliceStatus await_slice(const OpenReplica& replica, const Hooks& hooks);
  void stop_before(std::int64_t step, OpenReplica& replica, const Hooks& hooks);
  bool ends_early(OpenReplica& replica, const Hooks& hooks);
  void publish_last(const OpenReplica& replica, const Hooks& hooks);
  std::optional<Value> evaluate(const OpenReplica& replica, std::span<const double> due, const Hooks& hooks);
  void publish(const OpenReplica& replica, const Value& evaluation, bool final, const Hooks& hooks);
  void take_over(const contract::Report& report, bool with_tables);
  Value compose_report(const Value& evaluation, bool final, bool with_tables) const;
  void collect(OpenReplica& replica, const Hooks& hooks);
  void send_report(const contract::Report& report, const Hooks& hooks);

  TrainingPlan& plan_;
  const Cluster& cluster_;
  contract::Exchange exchange_;
  Engine engine_;
  Pipeline pipeline_;
  std::deque<Evaluation> evaluations_;
  std::vector<Work*> works_;  // of all those pipelines
  Observers observers_;
  contract::StopSettings stop_settings_;

  std::optional<Record> restored_;
  Position resumed_position_;  // after the last batch that was consumed, whatever had been prefetched
  std::atomic<int> replicas_loading_ = 0;
  Clock::time_point started_;
  RunState state_;
  RunMetrics metrics_;
  bool wants_norms_ = false;  // in the next batch
  std::string unlogged_;
  std::optional<contract::Report> unsent_report_;  // until its step's result is known
  std::optional<Record> snapshot_;                 // that goes with it
  TrainingTimes times_;
  std::optional<Measures> warm_;  // since the beginning
  std::optional<Measures> last_;  // likewise
  Measures beginning_;
  double publishing_seconds_ = 0;  // of the last report
  std::int64_t snapshots_ = 0;
  std::int64_t first_step_ = 0;
  std::int64_t published_step_ = 0;
  std::int64_t assumed_samples_ = 0;  // in the state, and not yet confirmed by a vote
  bool owes_evaluation_ = false;
  bool had_ended_ = false;          // early, when the checkpoint was saved
  std::int64_t possible_end_ = -1;  // the latest step at which every evaluation was due
  std::vector<double> owed_;        // by evaluation
  int signal_ = 0;
};

}  // namespace flowrun::runtime
