#include "runtime/observe/metrics_log.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <limits>

#include "formats/json.hpp"
#include "formats/step_log.hpp"

namespace flowrun::runtime {

MetricsLog::MetricsLog(const std::filesystem::path& folder, std::int64_t step) : step_(step) {
  const std::filesystem::path path = folder / "metrics.jsonl";
  file_ = std::make_unique<File>(path, O_WRONLY | O_CREAT | O_APPEND);
  const std::string text = read_file(path, std::numeric_limits<std::uint64_t>::max());
  if (const std::size_t kept = length_up_to_step(text, step); kept < text.size()) {
    File(folder / "metrics.discarded.jsonl", O_WRONLY | O_CREAT | O_APPEND)
        .write(text.substr(kept) + (text.back() == '\n' ? "" : "\n"));
    std::filesystem::resize_file(path, kept);
  }
}

void MetricsLog::append(const Value& report) {
  if (report["step"].integer() <= step_) return;
  step_ = report["step"].integer();
  constexpr std::array unlogged{"gradient_bytes", "exchange_seconds", "layers"};
  Value line = Value::table({{"step", step_}, {"epoch", report["epoch"]}});
  for (const char* part : {"train", "evaluation"}) {
    for (const std::string& key : report[part].keys()) {
      if (std::ranges::count(unlogged, key) == 0 && !line.contains(key)) line.entry(key) = report[part][key];
    }
  }
  file_->write(to_json(line) + "\n");
}

}  // namespace flowrun::runtime
