#include "runtime/engine/evaluation.hpp"

namespace flowrun::runtime {

Evaluation::Evaluation(Engine& engine, const DataPath& path, const Budget& budget, Stage& evaluator)
    : engine_(engine),
      pipeline_(engine, path, budget),
      stage_(evaluator),
      evaluator_(evaluator.ability<flowrun_evaluator>(FLOWRUN_EVALUATOR)),
      batches_(path.planner.batches_per_epoch()),
      replicas_(budget.replicas) {}

bool Evaluation::due(const Value& progress) const {
  std::int32_t due = 0;
  stage_.check(evaluator_.due(stage_.instance(), ValueView(progress).get(), &due));
  return due != 0;
}

Value Evaluation::run(int replica, const std::function<void(Record&)>& predict) {
  // Always the first epoch, so that every pass sees the same pixels even behind a random augmenter.
  if (replica == 0) pipeline_.start({}, batches_);
  for (std::int64_t batch = 0; batch < batches_; ++batch) {
    Record slice = pipeline_.take(replica).batch;
    if (!slice.fields().empty()) predict(slice);
    submit(batch * replicas_ + replica, std::move(slice));
  }
  if (replica != 0) return {};

  std::unique_lock lock(mutex_);
  progressed_.wait(lock, engine_.failure(), [&] { return added_ == batches_ * replicas_; });
  engine_.rethrow();
  added_ = 0;
  const BusyTimer timer(&stage_.load);
  Value metrics;
  stage_.check(evaluator_.finish(stage_.instance(), metrics.receiver()));
  return metrics;
}

// A replica waits for its turn, so no result is ever held.
void Evaluation::submit(std::int64_t number, Record slice) {
  std::unique_lock lock(mutex_);
  progressed_.wait(lock, engine_.failure(), [&] { return added_ == number; });
  engine_.rethrow();
  if (!slice.fields().empty()) {
    const BusyTimer timer(&stage_.load);
    stage_.check(evaluator_.add(stage_.instance(), &slice));
    stage_.load.samples += std::int64_t(slice.attributes["keys"].size());
  }
  ++added_;
  progressed_.notify_all();
}

}  // namespace flowrun::runtime
