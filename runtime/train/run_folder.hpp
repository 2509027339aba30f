// The folder of a run: which one it is, whether it may be used, and the files that say what it holds.
#pragma once

#include <filesystem>
#include <flowrun/storage.hpp>
#include <flowrun/value.hpp>
#include <optional>
#include <string>

#include "formats/files.hpp"
#include "runtime/base/storage/known_paths.hpp"
#include "runtime/train/run_lock.hpp"

namespace flowrun::runtime {

// Of run.json, and with it of the folder's layout, metrics.jsonl and summary.json.
inline constexpr int run_format = 2;

// run.json, with the `defaults` of a run that did not record them.
Value read_run_description(const std::filesystem::path& folder);

std::filesystem::path default_run_folder(const std::string& graph_name, const Value& identity);

class RunFolder {
 public:
  struct Request {
    std::string graph_name;
    std::string graph_text;
    Value identity;
    Value record;  // `values`, `defaults` and `classes`
    std::optional<std::filesystem::path> out;
    bool fresh = false;   // take a new numbered folder
    bool resume = false;  // accept a folder that holds a different run
    std::function<int()> stop_signal;
    std::optional<std::filesystem::path> mirror;
  };

  // Creates or reopens the folder, and holds its lock. Refuses one that is in use, or holds anything but this run.
  explicit RunFolder(Request request);

  const std::filesystem::path& path() const { return path_; }

  // Null if there is none.
  Value read_summary() const;

  // Whether the run is done, and nothing has been changed since.
  bool is_finished() const;

  // Whether --resume brought differences that are not recorded yet. They are once a step has shown that the
  // checkpoint of `step` fits; until then the folder stays the earlier run's.
  bool is_changed() const { return !changes_.empty(); }
  const std::vector<std::string>& changes() const { return changes_; }

  // Records them, and makes graph.toml the graph that is running. The one before is kept under a number.
  void accept_changes(std::int64_t step);

  bool has_checkpoints() const { return storage::exists(path_ / "checkpoints"); }

  // For `run.mirror`, if that is set. The first is for the start: it fetches what the folder has lost, and finds a
  // bucket that cannot be written. The second brings the mirror up to date.
  void open_mirror() const;
  void update_mirror() const;

  // The first waits for the storage if need be. The second is for a run that is under way, and only warns.
  void write_summary(const Value& summary) const;
  void update_summary(const Value& summary);

 private:
  void store(const std::string& name, std::string_view contents) const;
  void check_identity();
  void write_description(const Value& changes);

  Request request_;
  std::filesystem::path path_;
  std::optional<KnownPath> known_;
  RunLock lock_;
  bool summary_is_behind_ = false;
  Value description_;  // run.json
  std::vector<std::string> changes_;
};

}  // namespace flowrun::runtime
