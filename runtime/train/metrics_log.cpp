#include "runtime/train/metrics_log.hpp"

#include <algorithm>
#include <array>

#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "formats/step_log.hpp"
#include "runtime/base/console.hpp"
#include "runtime/base/counters.hpp"

namespace flowrun::runtime {
namespace {

// Returns its length.
std::size_t end_log_at(const std::filesystem::path& path, std::int64_t step, const std::string& unlogged) {
  if (!unlogged.empty()) {
    std::string text = storage::exists(path) ? InputFile(path).contents() : "";
    const std::int64_t first = from_json(unlogged.substr(0, unlogged.find('\n')))["step"].integer();
    if (const std::size_t start = length_up_to_step(text, first - 1); !text.substr(start).starts_with(unlogged)) {
      text.replace(start, std::string::npos, unlogged);
    }
    storage::with_retries([&] { replace_file(path, text); });
  }
  return cut_step_log(path, step, path.parent_path() / "metrics.discarded.jsonl");
}

}  // namespace

MetricsLog::MetricsLog(const std::filesystem::path& folder, std::int64_t step, const std::string& unlogged)
    : file_(folder / "metrics.jsonl", end_log_at(folder / "metrics.jsonl", step, unlogged)), step_(step) {
  attempt(&LogFile::flush);
}

void MetricsLog::append(const contract::Report& report) {
  using contract::StepResult;
  if (report.step <= step_) return;
  step_ = report.step;
  const std::array left_out{key_name(&StepResult::gradient_bytes), key_name(&StepResult::exchange_seconds),
                            key_name(&StepResult::overlap_seconds), key_name(&StepResult::worker_seconds),
                            key_name(&StepResult::layers)};
  Value line = Value::table({{"step", step_}, {"epoch", report.epoch}});
  for (const Value& part : {to_value(report.train), report.evaluation}) {
    for (const std::string& key : part.keys()) {
      if (std::ranges::count(left_out, std::string_view(key)) == 0 && !line.contains(key)) line.entry(key) = part[key];
    }
  }
  file_.append(to_json(line) + "\n");
  if (!failed_at_ || seconds_since(*failed_at_) > 1) attempt(&LogFile::flush);
}

const std::string& MetricsLog::sync() {
  attempt(&LogFile::sync);
  return file_.unsynced();
}

void MetricsLog::finish() {
  storage::with_retries([&] { file_.flush(); });
}

void MetricsLog::attempt(void (LogFile::*write)()) try {
  (file_.*write)();
  failed_at_.reset();
} catch (const std::filesystem::filesystem_error& error) {
  const std::string_view problem = error.what();
  if (!std::exchange(failed_at_, Clock::now())) {
    warn(formatted("{}; the run goes on, and will catch the log up", problem.substr(0, problem.find('\n'))));
  }
}

}  // namespace flowrun::runtime
