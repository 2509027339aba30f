// What a stage learns before the first sample, and what it tells the stages after it.
#pragma once

#include <flowrun/abi.h>

#include <cstddef>
#include <cstdint>
#include <flowrun/contracts/run.hpp>
#include <flowrun/contracts/stream.hpp>
#include <flowrun/error.hpp>
#include <flowrun/meaning.hpp>
#include <flowrun/processes.hpp>
#include <flowrun/value.hpp>
#include <string>
#include <utility>
#include <vector>

namespace flowrun {

// Reporting a `refused` finding throws a Refusal, except under `flowrun check`, which lists all faults in one pass.
enum class Action : std::uint8_t {
  noted = FLOWRUN_NOTED,
  repaired = FLOWRUN_REPAIRED,
  skipped = FLOWRUN_SKIPPED,
  refused = FLOWRUN_UNACCEPTABLE
};

// Something wrong with the user's data. Equal findings count once.
struct Finding {
  std::string kind;
  Action action = Action::noted;
  std::string file;
  std::int64_t line = 0;
  std::string message;
  std::int64_t more = 0;  // further cases that it stands for

  auto operator<=>(const Finding&) const = default;
};

using contract::Remedy;

// A stage may keep this, and use it from any thread.
class Node {
 public:
  Node() = default;
  explicit Node(flowrun_node* handle) : handle_(handle) {}

  void report(const Finding& finding) const {
    const flowrun_finding raw{
        sizeof(flowrun_finding), finding.kind.c_str(), std::int32_t(finding.action), finding.file.c_str(), finding.line,
        finding.message.c_str(), finding.more};
    detail::check(detail::host->report(handle_, &raw));
  }

  // For what only saves time: takes bytes of the run's spare memory for good, or returns false.
  bool claim_memory(std::size_t bytes) const { return detail::host->claim_memory(handle_, bytes) != 0; }

  // The ability table and the instance of the plugin behind a Schema::plugin parameter.
  template <class Ability>
  std::pair<const Ability*, void*> child(const char* parameter) const {
    const void* ability = nullptr;
    void* instance = nullptr;
    detail::check(detail::host->child(handle_, parameter, &ability, &instance));
    return {static_cast<const Ability*>(ability), instance};
  }

  Processes processes() const {
    const flowrun_processes* table = nullptr;
    void* instance = nullptr;
    detail::host->processes(handle_, &table, &instance);
    return {table, instance};
  }

 private:
  flowrun_node* handle_ = nullptr;
};

// `run` has the keys of contract::Run, and `stream` those of contract::Stream.
struct Setup {
  Node node;
  Value run;
  Value stream;  // already holds what the schema makes and removes

  std::vector<std::string> classes() const { return stream[&contract::Stream::classes].texts(); }

  // For a reader: its labels index this list. The host renumbers them into the one table of the run.
  void set_classes(const std::vector<std::string>& names) {
    stream.entry(&contract::Stream::classes) = Value::list(names);
  }

  // Both are shown to the user before the run starts.
  void note(const std::string& message) { stream.entry(&contract::Stream::notes).append(message); }
  void warn(const std::string& message) { stream.entry(&contract::Stream::warnings).append(message); }

  // The best first.
  void suggest(const Remedy& remedy) { stream.entry(&contract::Stream::remedies).append(to_value(remedy)); }

  // Checkpoints keep a copy of the file, a vocabulary say. Every later stage finds it in run["attachments"][name], and
  // so does this one under `eval` and `predict`.
  void attach(const std::string& name, const std::string& file) {
    stream.entry(&contract::Stream::attachments).entry(name) = file;
  }

  // For fields that depend on parameters or data, so that the schema cannot name them.
  void add_field(const std::string& name, Meaning meaning) {
    stream.entry(&contract::Stream::fields).entry(name) =
        Value::table({{&contract::FieldDescription::meaning, name_of(meaning)}});
  }
};

namespace contract {

inline Run run_of(const Setup& setup) { return from_value<Run>(setup.run); }

// A copy. `set_key(setup.stream, &Stream::task, "detection")` changes the stream itself.
inline Stream stream_of(const Setup& setup) { return from_value<Stream>(setup.stream); }

}  // namespace contract
}  // namespace flowrun
