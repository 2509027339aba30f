// The loop of the replicas: take a slice, train, agree on what comes next, evaluate, report.
#pragma once

#include <atomic>
#include <deque>
#include <filesystem>
#include <functional>
#include <optional>

#include "runtime/engine/evaluation.hpp"
#include "runtime/engine/observers.hpp"
#include "runtime/plan/training_plan.hpp"

namespace flowrun::runtime {

// Of the first replica, since this process started training.
struct TrainingTimes {
  double waiting = 0;  // for data
  double training = 0;
  double evaluating = 0;
  std::int64_t samples = 0;  // of all replicas
};

class Training {
 public:
  struct Hooks {
    std::function<bool()> stop_requested;
    std::optional<std::int64_t> stop_after;
    // Gets each report before the observers do, on the first replica's thread.
    std::function<void(const Value& report)> on_report;
  };

  // Opens the observers, and reads the folder's last checkpoint if it has one.
  Training(TrainingPlan& plan, const std::filesystem::path& folder);

  // The last report; at first the checkpoint's, with a `step` of 0 for a new run. docs/plugins.md lists its keys.
  const Value& report() const { return report_; }
  const TrainingTimes& times() const { return times_; }

  // For when --resume has changed how the run is validated.
  void forget_scores();

  // Returns when the run is done or has stopped, and the observers have seen all of it.
  void run(const Hooks& hooks);

 private:
  class Worker;

  void restore(Stage& store);
  Position resumed_position() const;
  void run_replica(int rank, std::int64_t first_step, const Hooks& hooks);
  template <class Work>
  auto or_save(const Worker& worker, int rank, std::int64_t first_step, const Hooks& hooks, const Work& work);
  std::vector<double> agree(int rank, std::vector<double> votes) const;
  std::vector<double> cast_votes(std::int64_t step, const Hooks& hooks);
  Value evaluate(const Worker& worker, int rank, std::span<const double> due);
  void publish(const Worker& worker, const Value& evaluation, bool final, const Hooks& hooks);

  TrainingPlan& plan_;
  Engine engine_;
  Pipeline pipeline_;
  std::deque<Evaluation> evaluations_;
  Observers observers_;

  std::optional<Record> restored_;
  std::atomic<int> replicas_loading_ = 0;
  Clock::time_point started_;
  Value report_;
  TrainingTimes times_;
};

}  // namespace flowrun::runtime
