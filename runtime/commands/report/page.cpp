#include "runtime/commands/report/page.hpp"

#include <algorithm>
#include <ctime>
#include "formats/files.hpp"
#include "formats/json.hpp"
#include "formats/text.hpp"
#include "runtime/commands/report/frame.hpp"
#include "runtime/train/run_folder.hpp"

namespace flowrun::runtime {
namespace {

// Each kind with its `count` and its first `cases`.
Value grouped(const Value& findings) {
  constexpr std::size_t most_cases = 20;
  Value groups = Value::table();
  for (const Value& finding : findings.items()) {
    Value& group = groups.entry(finding["action"].text() + " " + finding["kind"].text());
    group.entry("count") = (group.contains("cases") ? group["count"].integer() : 0) + 1 +
                           (finding["more"].is_number() ? finding["more"].integer() : 0);
    if (group["cases"].size() < most_cases) group.entry("cases").append(finding);
  }
  return Value::list(groups.items());
}

}  // namespace

RunPage::RunPage(const std::filesystem::path& folder, Value tasks)
    : folder_(folder), tasks_(std::move(tasks)), metrics_(folder / "metrics.jsonl"), norms_(folder / "monitor.jsonl") {}

Value RunPage::data(Value summary) {
  metrics_.read_on([&](const Value& line) {
    for_each_number(line, "\n", [&](const std::string& name, const Value& number) {
      // Those by class are shown as they stand at the end.
      if (name != "step" && name != "epoch" && std::ranges::count(name, '\n') < 2) {
        curves_.add(name, line["step"].real(), number.real());
      }
    });
  });
  norms_.read_on([&](const Value& line) {
    if (line["step"].integer() > summary["step"].integer() && summary["status"] != Value("running")) return;  // lost
    for_each_number(line["layers"], "\n", [&](const std::string& name, const Value& number) {
      layers_.add(name, line["step"].real(), number.real());
    });
  });
  const Value findings = grouped(summary["findings"]);
  summary.erase("findings");
  const std::filesystem::path file = folder_ / "samples.json";
  const Value samples = exists(file) ? read_versioned_json(file, run_format) : Value();
  return Value::table({{"name", std::filesystem::weakly_canonical(folder_).filename().string()},
                       {"place", folder_.string()},
                       {"written", std::time(nullptr)},
                       {"summary", summary},
                       {"identity", read_versioned_json(folder_ / "run.json", run_format)["identity"]},
                       {"tasks", tasks_},
                       {"curves", curves_.list()},
                       {"layers", layers_.list()},
                       {"samples", samples.contains("chains") ? samples["chains"] : Value::table()},
                       {"analysis", samples["analysis"]},
                       {"findings", findings}});
}

bool is_page(const std::filesystem::path& file) {
  return is_regular_file(file) &&
         read_start(file, 4096).find("<meta name=\"generator\" content=\"flowrun\">") != std::string::npos;
}

// Without a "<", no name can end the element that the data stands in.
std::string page_of(const Value& runs) {
  constexpr std::string_view place = "\"RUNS\"";
  std::string page(report_frame);
  return page.replace(page.find(place), place.size(), join(split(to_json(runs), '<'), "\\u003c"));
}

}  // namespace flowrun::runtime
