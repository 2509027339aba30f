#include "runtime/commands/report/reporter.hpp"

#include "formats/files.hpp"
#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "runtime/base/console.hpp"
#include "runtime/train/run_folder.hpp"

namespace flowrun::runtime {

Reporter::Reporter(ReplicaPlan& plan, const std::filesystem::path& folder)
    : plan_(plan),
      folder_(folder),
      page_(folder, Value::list({to_value(plan.display())})),
      thread_([this](const std::stop_token& closing) { serve(closing); }) {}

void Reporter::show(const DataPath& path, const Record& slice, int number) try {
  const Value& trained = plan_.assembly().stream(plan_.trainer());
  if (slice.fields().empty() ||
      (trained[&contract::Stream::task].is_null() && !path.stream[&contract::Stream::fields].contains("image"))) {
    return;
  }
  std::unique_ptr<Stage>& stage = interpreters_[&path];
  if (!stage) {
    constexpr std::int64_t wanted = 8;
    const std::int64_t batches =
        &path == &plan_.data() ? 1 : std::min<std::int64_t>(4, path.sampler.batches_per_epoch());
    stage = plan_.assembly().open(
        "exhibits", Value::table({{"trained", trained}, {"count", (wanted + batches - 1) / batches}}), path.stream);
  }
  Record copy = slice;  // since looking at a device's images fetches them
  Value shown;
  stage->check(
      stage->ability<flowrun_interpreter>(FLOWRUN_INTERPRETER).interpret(stage->instance(), &copy, shown.receiver()));
  Value& all = gathered_.entry("chains").entry(path.batcher().chain);
  if (number == 0) all = Value::list();
  for (const Value& sample : shown.items()) all.append(sample);
  has_new_samples_ = true;
} catch (const std::exception& error) {
  complain(error);
}

void Reporter::show_analysis(const DataPath& path, std::int64_t step, Value analysis) {
  if (analysis.is_null()) return;
  analysis.entry("step") = step;
  gathered_.entry("analysis").entry(path.batcher().chain) = std::move(analysis);
  has_new_samples_ = true;
}

void Reporter::refresh(Value summary) {
  due_ = Clock::time_point::max();
  const std::scoped_lock lock(mutex_);
  summary_ = std::move(summary);
  if (std::exchange(has_new_samples_, false)) samples_ = gathered_;
  posted_.notify_one();
}

bool Reporter::finish(const Value& summary) {
  thread_ = {};
  if (has_new_samples_) samples_ = gathered_;
  return write(summary, samples_);
}

void Reporter::serve(const std::stop_token& closing) {
  std::unique_lock lock(mutex_);
  while (posted_.wait(lock, closing, [&] { return summary_.has_value(); }) && !closing.stop_requested()) {
    const Value summary = std::exchange(summary_, std::nullopt).value_or(Value());
    const Value samples = std::exchange(samples_, {});
    lock.unlock();
    const Clock::time_point began = Clock::now();
    write(summary, samples);
    due_ = began +
           std::max<Clock::duration>(std::chrono::seconds(10),
                                     std::min<Clock::duration>(200 * (Clock::now() - began), std::chrono::minutes(2)));
    lock.lock();
  }
}

bool Reporter::write(const Value& summary, const Value& samples) try {
  if (!samples.is_null()) {
    const std::filesystem::path file = folder_ / "samples.json";
    Value stored =
        storage::exists(file) ? read_versioned_json(file, run_format) : Value::table({{"format", run_format}});
    for (const std::string& part : samples.keys()) {
      for (const std::string& chain : samples[part].keys()) stored.entry(part).entry(chain) = samples[part][chain];
    }
    replace_file(file, to_json(stored));
  }
  replace_file(folder_ / "report.html", page_of(Value::list({page_.data(summary)})));
  return true;
} catch (const std::exception& error) {
  complain(error);
  return false;
}

void Reporter::complain(const std::exception& error) {
  if (!has_complained_.exchange(true)) warn(formatted("report.html is incomplete: {}", error.what()));
}

}  // namespace flowrun::runtime
