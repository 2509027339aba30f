// One instance of a plugin, with the instances of the plugins that its parameters name.
#pragma once

#include <flowrun/abi.h>

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/base/counters.hpp"
#include "runtime/base/findings.hpp"
#include "runtime/base/storage/known_paths.hpp"
#include "runtime/plugin/catalog.hpp"

struct flowrun_node {};

namespace flowrun::runtime {

class Stage : public flowrun_node {
 public:
  struct Child {
    std::string ability;
    std::unique_ptr<Stage> stage;
  };

  // `label` starts every message about it, as in "graph.toml:31: train.flip".
  Stage(const Plugin& plugin, Value parameters, std::string label, Catalog& catalog, Findings& findings);
  ~Stage();
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;

  // Before `setup`: a child that no parameter names. It is found under its ability, and fails under this stage's label.
  void add_child(const char* ability, std::unique_ptr<Stage> child) {
    child->label_ = label_;
    children_.try_emplace(ability, Child{ability, std::move(child)});
  }

  // Returns the stream as the stage's schema, its children and then the stage itself have changed it.
  Value setup(const Value& run, Value stream);

  // Every table is still as in version 1. Once one grows, demand only that size here, and test `size` before using a
  // later member.
  template <class Ability>
  const Ability& ability(const char* id) const {
    return *static_cast<const Ability*>(ability(id, sizeof(Ability)));
  }
  const void* ability(const char* id, std::size_t least_size) const;

  // Each is for a stage with that ability.
  std::int64_t sample_count() const;
  std::vector<std::int64_t> labels_of(std::int64_t index) const;
  Value save_state() const;
  void load_state(const Value& state) const;

  void* instance() const { return instance_; }
  const Plugin& plugin() const { return plugin_; }
  const std::map<std::string, Child>& children() const { return children_; }
  Findings& findings() const { return findings_; }
  const Processes& processes() const { return processes_; }

  // Throws a failure with this stage's label before it, and `subject`, such as a sample, if there is one.
  void check(flowrun_status status, const std::string& subject = "") const;

  // As in abi.h. Without `spare_memory` there is no limit.
  bool claim_memory(std::size_t bytes) const {
    return spare_memory == nullptr || spare_memory->fetch_sub(std::int64_t(bytes)) >= std::int64_t(bytes);
  }

  std::atomic<std::int64_t>* spare_memory = nullptr;  // the bytes that all stages of the run may still claim
  NodeLoad load;
  bool warns_of_findings = false;  // at once, since they are about the run and not about a sample

 private:
  const Plugin& plugin_;
  std::string label_;
  Findings& findings_;
  Processes processes_;
  std::deque<KnownPath> paths_;            // that its parameters name
  std::map<std::string, Child> children_;  // by parameter
  void* instance_ = nullptr;
};

// Creates a plugin that is not part of a graph, with its default parameters.
std::unique_ptr<Stage> create_with_defaults(const std::string& name, Catalog& catalog, Findings& findings);

}  // namespace flowrun::runtime
