// `init`: writes a graph for a folder.

#include <flowrun/storage.hpp>

#include "formats/formatted.hpp"
#include "formats/new_files.hpp"
#include "formats/text.hpp"
#include "runtime/base/console.hpp"
#include "runtime/base/locations.hpp"
#include "runtime/commands/cli/commands.hpp"
#include "runtime/commands/init/choice.hpp"
#include "runtime/commands/init/fitting.hpp"
#include "runtime/plugin/remote/remote_storage.hpp"

namespace flowrun::runtime {
namespace {

namespace fs = std::filesystem;

bool lies_in(const fs::path& inner, const fs::path& outer) {
  return !storage::is_remote(inner) && !storage::is_remote(outer) && *inner.lexically_relative(outer).begin() != "..";
}

fs::path data_folder(const std::string& given) {
  check_url(given);
  if (storage::is_remote(given)) {
    const fs::path url = storage::normal(given + "/").parent_path();
    if (storage::is_folder(url)) return url;
    throw Refusal(formatted("{} is no folder\n  {}", printable(given),
                            given.starts_with("http")
                                ? "a web server lists none, so write the graph by hand; docs/remote.md shows how"
                                : "name the folder of a data set"));
  }
  const fs::path folder = expand_home(given);
  if (!fs::is_directory(folder)) {
    throw Refusal(formatted("{} {}\n  name the folder of a data set; unpack an archive first", printable(given),
                            fs::exists(folder) ? "is not a folder" : "does not exist"));
  }
  const fs::path whole = fs::canonical(folder);
  if (is_utf8(whole.string())) return whole;
  throw Refusal(formatted("the path {} is not in UTF-8, so a graph cannot hold it\n  rename the folder",
                          printable(whole.string())));
}

fs::path graph_file(const Options& options, const fs::path& folder) {
  if (!options.out && lies_in(fs::current_path(), folder)) {
    throw Refusal("flowrun writes nothing into a data set unless it is told to\n  name the graph's file with --out");
  }
  const fs::path file = options.out.value_or(folder.filename().string() + ".toml");
  if (!fs::exists(fs::symlink_status(file))) return file;
  throw Refusal(formatted("{} is there already\n  remove it, or name another file with --out", file.string()));
}

Value request_of(const InitOptions& options) {
  Value request =
      Value::table({{"holdout", options.holdout.value_or(0.2)}, {"holdout_is_given", options.holdout.has_value()}});
  if (options.train) request.entry("train") = *options.train;
  if (options.val) request.entry("val") = *options.val;
  if (!options.languages.empty()) {
    if (options.languages.front() == options.languages.back()) {
      throw Refusal("--languages names one language twice\n  give the source's and the target's, as in de,en");
    }
    request.entry("languages") = Value::list(options.languages);
  }
  for (const std::string& assignment : options.keys) {
    const std::size_t equals = assignment.find('=');
    request.entry("with").entry(trim(assignment.substr(0, equals))) = assignment.substr(equals + 1);
  }
  return request;
}

void refuse_idle_flags(const InitOptions& options, const Value& proposal) {
  if (options.holdout && !proposal["val"].contains("holdout")) {
    throw Refusal("--holdout would have no effect, since the data set has a split for validation\n  leave it out");
  }
  if (!options.languages.empty() && !proposal.contains("languages")) {
    throw Refusal(formatted("--languages would have no effect on {}\n  leave it out", proposal["title"].text()));
  }
}

}  // namespace

int init_command(const Options& options) {
  const fs::path given = data_folder(options.init.folder);
  const fs::path file = graph_file(options, given);
  auto [proposal, draft, said] = choose_draft(given, request_of(options.init), options.init.format, options.init.keys);
  refuse_idle_flags(options.init, proposal);
  if (!said.empty()) note_lines(trim(said));

  const fs::path home = fs::weakly_canonical(fs::absolute(file)).parent_path();
  const Fitting fitting = fit_model(draft, {options.init.model, home, options.overrides(), !options.init.no_timing});

  // A graph that lies above its data can be moved with it.
  const fs::path folder = proposal["folder"].text();
  const std::string text = draft.text((lies_in(folder, home) ? "." / folder.lexically_relative(home) : folder).string(),
                                      file.filename().string());
  fs::create_directories(home);
  NewFiles files;
  files.write(file, text);
  files.keep();

  Value result = draft.summary();
  std::vector<std::string> lines{formatted(
      "found {} in {}: {} to train on, and {} to validate on", proposal["title"].text(), printable(folder.string()),
      counted(result["samples"]["train"].integer(), "sample"), with_commas(result["samples"]["val"].integer()))};
  if (const std::vector<std::string> classes = result["classes"].texts(); !classes.empty()) {
    lines.push_back(formatted("  {}: {}", counted(std::ssize(classes), "class"), join_some(classes, 20)));
  }
  for (const std::string& remark : result["notes"].texts()) lines.push_back("  " + remark);
  if (result["faults"].integer() > 0) {
    lines.push_back(formatted("  {} in the data would stop a run, such as {}",
                              counted(result["faults"].integer(), "fault"), draft.flaw()));
  }
  lines.push_back(formatted("wrote a {1} to {0}; `flowrun check {0}` looks at every sample, and `flowrun {0}` trains",
                            printable(file.string()), result["task"].text()));
  if (fitting.seconds) lines.push_back(fitting.time_text());
  result.entry("model") = fitting.model;
  result.entry("steps") = fitting.steps;
  result.entry("seconds") = to_value(fitting.seconds);
  result.entry("file") = file.string();
  for (const char* key : {"format", "folder"}) result.entry(key) = proposal[key];
  print_result(options, result, lines);
  return 0;
}

}  // namespace flowrun::runtime
