// One replica, whose model lives in a Python process. Each step is left pending, so that the next slice is copied, and
// sent to the device, while Python is at work.
#pragma once

#include <chrono>
#include <deque>
#include <flowrun/replica.hpp>
#include <functional>
#include <memory>

#include "plugins/train/pytorch/interpreter.hpp"
#include "plugins/train/pytorch/recipe.hpp"

namespace flowrun::train {

class RemoteReplica {
 public:
  // Python has built the model. `settings` are for its `open`. `has_failed` is shared by the replicas of a process.
  RemoteReplica(const TorchRecipe& recipe, const Replica& replica, std::unique_ptr<Interpreter> python, Value settings,
                std::shared_ptr<std::atomic<bool>> has_failed);

  Value train(Sample& batch, std::int64_t step);
  Value collect();
  void settle();
  void evaluate(Sample& batch);
  void save(Sample& snapshot);
  void load(const Sample& snapshot);

 private:
  using Clock = std::chrono::steady_clock;

  Value meet_the_others();
  Value receive_step(Sample* batch);
  void receive_steps(int count, Sample* batch = nullptr);
  void call_together(const char* method, const Value& arguments);
  void noting_failure(const std::function<void()>& work);
  void throw_failure() const;

  const TorchRecipe& recipe_;
  Replica replica_;
  std::unique_ptr<Interpreter> python_;
  std::shared_ptr<std::atomic<bool>> has_failed_;
  int unanswered_ = 0;          // steps
  std::deque<Value> results_;   // not yet collected
  std::exception_ptr failure_;  // of the step after those
  bool is_failure_own_ = true;
  bool is_warm_ = false;
  Clock::duration in_calls_{};  // since the last result
};

}  // namespace flowrun::train
