#include "runtime/observe/metrics_log.hpp"

#include <fcntl.h>

#include <limits>

#include "formats/json.hpp"
#include "formats/text.hpp"

namespace flowrun::runtime {
namespace {

constexpr std::string_view line_start = "{\"step\":";

// The length of the whole lines of steps up to `step`.
std::size_t length_up_to(std::string_view text, std::int64_t step) {
  std::size_t length = 0;
  for (std::size_t end = 0; (end = text.find('\n', length)) != std::string_view::npos; length = end + 1) {
    std::string_view line = text.substr(length, end - length);
    if (!line.starts_with(line_start)) break;
    line.remove_prefix(line_start.size());
    const std::optional<double> number = parse_number(line.substr(0, line.find(',')));
    if (!number || *number > double(step)) break;
  }
  return length;
}

}  // namespace

MetricsLog::MetricsLog(const std::filesystem::path& folder, std::int64_t step) : step_(step) {
  const std::filesystem::path path = folder / "metrics.jsonl";
  file_ = std::make_unique<File>(path, O_WRONLY | O_CREAT | O_APPEND);
  const std::string text = read_file(path, std::numeric_limits<std::uint64_t>::max());
  if (const std::size_t kept = length_up_to(text, step); kept < text.size()) {
    File(folder / "metrics.discarded.jsonl", O_WRONLY | O_CREAT | O_APPEND)
        .write(text.substr(kept) + (text.back() == '\n' ? "" : "\n"));
    std::filesystem::resize_file(path, kept);
  }
}

void MetricsLog::append(const Value& report) {
  if (report["step"].integer() <= step_) return;
  step_ = report["step"].integer();
  Value line = Value::table({{"step", step_}, {"epoch", report["epoch"]}});
  for (const char* part : {"train", "evaluation"}) {
    for (const std::string& key : report[part].keys()) {
      if (key != "gradient_bytes" && !line.contains(key)) line.entry(key) = report[part][key];
    }
  }
  file_->write(to_json(line) + "\n");
}

}  // namespace flowrun::runtime
