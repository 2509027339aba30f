#include "runtime/train/evaluation.hpp"

#include <flowrun/contracts/batch.hpp>

namespace flowrun::runtime {
namespace {

Record without_images(const Record& slice) {
  Record rest;
  rest.attributes = slice.attributes;
  for (const StoredField& field : slice.fields()) {
    if (field.meaning != Meaning::image) rest.insert(field);
  }
  return rest;
}

}  // namespace

Evaluation::Evaluation(Engine& engine, const DataPath& path, const Budget& budget, Stage& evaluator,
                       const Cluster& cluster)
    : engine_(engine),
      cluster_(cluster),
      pipeline_(engine, path, budget),
      stage_(evaluator),
      evaluator_(evaluator.ability<flowrun_evaluator>(FLOWRUN_EVALUATOR)),
      batches_(path.sampler.batches_per_epoch()),
      replicas_(budget.local_replicas()) {}

bool Evaluation::due(const contract::Progress& progress) const {
  std::int32_t due = 0;
  stage_.check(evaluator_.due(stage_.instance(), ValueView(to_value(progress)).get(), &due));
  return due != 0;
}

std::optional<Value> Evaluation::run(int replica, const std::function<void(Record&)>& predict,
                                     const std::function<bool(Pipeline&)>& goes_on) {
  // Always the first epoch, so that every pass sees the same pixels even behind a random augmenter.
  if (replica == 0) pipeline_.start({}, batches_);
  for (std::int64_t batch = 0; batch < batches_; ++batch) {
    if (goes_on && !goes_on(pipeline_)) return std::nullopt;
    Record slice = pipeline_.take(replica).batch;
    if (!slice.fields().empty()) predict(slice);
    submit(batch * replicas_ + replica, std::move(slice));
  }
  if (replica != 0) return Value();

  std::unique_lock lock(mutex_);
  progressed_.wait(lock, engine_.failure(), [&] { return added_ == batches_ * replicas_; });
  engine_.rethrow();
  added_ = 0;
  if (analysis_) analysed_ = analysis_->finish();
  if (!cluster_.leads()) return Value();
  const BusyTimer timer(&stage_.load);
  Value metrics;
  stage_.check(evaluator_.finish(stage_.instance(), metrics.receiver()));
  return metrics;
}

// A replica waits for its turn, so results never pile up. The last of a process sends its batch's slices to the first
// process, without their images.
void Evaluation::submit(std::int64_t number, Record slice) {
  std::unique_lock lock(mutex_);
  progressed_.wait(lock, engine_.failure(), [&] { return added_ == number; });
  engine_.rethrow();
  if (analysis_) {
    const BusyTimer timer(&stage_.load);
    analysis_->add(slice, number / replicas_);
  }
  if (cluster_.leads()) add(slice);
  unsent_.push_back(cluster_.leads() ? Record() : without_images(slice));
  if (std::ssize(unsent_) == replicas_) {
    std::vector<std::vector<Record>> by_replica;
    for (const Record& own : std::exchange(unsent_, {})) by_replica.push_back(cluster_.gather(own));
    for (std::size_t process = 0; process < by_replica[0].size(); ++process) {
      for (std::vector<Record>& slices : by_replica) add(slices[process]);
    }
  }
  ++added_;
  progressed_.notify_all();
}

void Evaluation::add(Record& slice) const {
  const std::int64_t samples = contract::sample_count(slice.attributes);
  if (samples == 0) return;
  const BusyTimer timer(&stage_.load);
  stage_.check(evaluator_.add(stage_.instance(), &slice));
  stage_.load.samples += samples;
}

}  // namespace flowrun::runtime
