#include "runtime/train/run_folder.hpp"

#include <algorithm>
#include <flowrun/storage.hpp>

#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "formats/text.hpp"
#include "runtime/base/console.hpp"
#include "runtime/base/storage/retry.hpp"
#include "runtime/graph/defaults.hpp"
#include "runtime/setup/identity.hpp"
#include "runtime/train/run_mirror.hpp"

namespace flowrun::runtime {
namespace {

namespace fs = std::filesystem;

constexpr const char* fresh_hint = "--fresh starts again in a new folder";

// False if it exists.
bool make_folder(const fs::path& folder) {
  // create_directory would take a folder that it cannot look at for a file in the way.
  if (storage::is_folder(folder)) return false;
  return storage::with_retries([&] {
    try {
      if (folder.has_parent_path()) fs::create_directories(folder.parent_path());
      return fs::create_directory(folder);
    } catch (const fs::filesystem_error& error) {
      if (may_pass(error.code().value(), folder.c_str())) throw;
      throw Refusal(formatted("cannot create the run folder {}: {}\n  choose another with --out", folder.string(),
                              error.code().message()));
    }
  });
}

fs::path create_folder(const fs::path& wanted, bool fresh, const std::optional<fs::path>& mirror) {
  fs::path folder = wanted;
  const auto is_mirrored = [&] { return fresh && mirror && RunMirror(*mirror, folder).exists(); };
  for (int number = 2; is_mirrored() || (!make_folder(folder) && fresh); ++number) {
    folder = formatted("{}-{}", wanted.string(), number);
  }
  return folder;
}

// A start that was cut off leaves nothing else before run.json exists.
bool is_unused(const fs::path& folder) {
  return std::ranges::all_of(storage::list(folder), [](const fs::path& entry) {
    return entry.filename() == ".lock" || entry.filename() == "run.json.partial";
  });
}

}  // namespace

Value read_run_description(const fs::path& folder) {
  Value description = read_versioned_json(folder / "run.json", run_format);
  if (description["format"].integer() < 2) description.entry("defaults") = defaults_of_format_1();
  return description;
}

fs::path default_run_folder(const std::string& graph_name, const Value& identity) {
  return fs::path("runs") / (graph_name + "-" + short_hash(identity));
}

RunFolder::RunFolder(Request request) : request_(std::move(request)) {
  fs::path wanted = request_.out.value_or(default_run_folder(request_.graph_name, request_.identity));
  if (!wanted.has_filename()) wanted = wanted.parent_path();
  // The hash is part of the default folder's name, so a changed run would quietly start anew.
  if (request_.resume && !request_.out && !storage::exists(wanted)) {
    throw Refusal(
        formatted("--resume finds no run in {}\n  name the run to continue with --out FOLDER", wanted.string()));
  }
  if (request_.resume && !storage::exists(wanted / "run.json")) {
    warn(formatted("--resume finds no run in {}, so a new one starts", wanted.string()));
  }
  path_ = create_folder(wanted, request_.fresh, request_.mirror);
  known_.emplace(path_);
  if (!is_unused(path_) && !storage::exists(path_ / "run.json")) {
    throw Refusal(formatted("{} holds files, but no run\n  choose an empty or new folder with --out", path_.string()));
  }
  if (!lock_.acquire(path_, request_.stop_signal)) {
    throw Refusal(
        formatted("{} is in use by another flowrun\n  wait for it or stop it; {}", path_.string(), fresh_hint));
  }
  if (storage::exists(path_ / "run.json")) {
    check_identity();
  } else {
    write_description(Value::list());
  }
  if (!storage::exists(path_ / "graph.toml")) store("graph.toml", request_.graph_text);
}

void RunFolder::store(const std::string& name, std::string_view contents) const {
  storage::with_retries([&] { replace_file(path_ / name, contents); });
}

void RunFolder::write_description(const Value& changes) {
  Value description = Value::table({{"format", run_format}, {"identity", request_.identity}, {"changes", changes}});
  for (const std::string& key : request_.record.keys()) description.entry(key) = request_.record[key];
  if (to_json(description) != to_json(description_)) store("run.json", to_json(description, 2) + "\n");
  description_ = std::move(description);
}

void RunFolder::check_identity() {
  description_ = read_run_description(path_);
  changes_ = differences(description_["identity"], request_.identity);
  if (changes_.empty() || request_.resume) return;
  throw Refusal(formatted("{} holds a different run:\n    {}\n  --resume continues it with these changes; {}",
                          path_.string(), join(changes_, "\n    "), fresh_hint));
}

Value RunFolder::read_summary() const {
  if (!storage::exists(path_ / "summary.json")) return {};
  try {
    return read_versioned_json(path_ / "summary.json", run_format);
  } catch (const Refusal& refusal) {
    // run.json has shown that the format is known.
    throw Refusal(formatted("{}\n  remove it; the run then resumes, and writes it again", refusal.what()));
  }
}

bool RunFolder::is_finished() const { return changes_.empty() && read_summary()["status"] == Value("done"); }

void RunFolder::accept_changes(std::int64_t step) {
  Value earlier;
  if (const std::string text = read_file(path_ / "graph.toml"); text != request_.graph_text) {
    int number = 1;
    do {
      earlier = formatted("graph-{}.toml", number++);
    } while (storage::exists(path_ / earlier.text()));
    store(earlier.text(), text);
    store("graph.toml", request_.graph_text);
  }
  Value changes = description_["changes"];
  if (!changes_.empty()) {
    changes.append(Value::table({{"step", step}, {"graph_before", earlier}, {"differences", Value::list(changes_)}}));
  }
  write_description(changes);
  changes_.clear();
}

void RunFolder::open_mirror() const {
  if (!request_.mirror) return;
  const RunMirror mirror(*request_.mirror, path_);
  mirror.mend();
  if (is_finished()) return;
  mirror.update(true);
  note(formatted("the run is mirrored in {}", mirror.url().string()));
}

void RunFolder::update_mirror() const {
  if (request_.mirror) RunMirror(*request_.mirror, path_).update(false);
}

void RunFolder::write_summary(const Value& summary) const { store("summary.json", to_json(summary, 2) + "\n"); }

void RunFolder::update_summary(const Value& summary) try {
  replace_file(path_ / "summary.json", to_json(summary, 2) + "\n");
  summary_is_behind_ = false;
} catch (const fs::filesystem_error& error) {
  const std::string_view problem = error.what();
  if (!std::exchange(summary_is_behind_, true)) {
    warn(formatted("{}; the run goes on", problem.substr(0, problem.find('\n'))));
  }
}

}  // namespace flowrun::runtime
