// Creates a graph's stages and sets them up, readers first.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <set>
#include <vector>

#include "runtime/setup/class_union.hpp"
#include "runtime/setup/data_path.hpp"
#include "runtime/setup/overlap.hpp"
#include "runtime/setup/streams.hpp"

namespace flowrun::runtime {

// What a checkpoint gives the stages that continue or apply it.
struct Restored {
  std::vector<std::string> classes;
  Value attachments = Value::table();  // files by name
};

class Assembly {
 public:
  // Opens the paths of `batchers`. The run's classes are the inherited ones and their readers', in this order,
  // united by name: a later path can only add classes at the end.
  Assembly(const Graph& graph, const std::vector<const GraphNode*>& batchers, Restored restored = {});

  const Graph& graph() const { return graph_; }
  const std::deque<DataPath>& paths() const { return paths_; }
  Findings& findings() { return findings_; }

  // Sets up a node that follows a path. `run` is added to the settings that every stage gets.
  Stage& add(const GraphNode& node, const Value& run, const Value& stream);

  // Sets up a plugin that is no node of the graph, with its default parameters. It gets the attachments.
  std::unique_ptr<Stage> open(const std::string& name, Value run, const Value& stream);

  // As the readers give them.
  const std::vector<std::string>& classes() const { return classes_.names(); }

  const Value& attachments() const { return attachments_; }

  // Whether a chain for validation reads files that the first one does.
  bool validates_on_training_data() const { return validates_on_training_data_; }

  // What the stages have suggested, in the order of their set-up.
  const std::vector<std::pair<const GraphNode*, Remedy>>& remedies() const { return remedies_; }

  // For the stages that have been set up. It must outlive their work.
  void trace_into(Tracer* tracer);
  Tracer* tracer() const { return tracer_; }

  // What its stages remember across a restart, by node.
  Value save_states() const;
  void load_states(const Value& states) const;

  // Destroys a stage that has done its work.
  void remove(const GraphNode& node) { stages_.erase(&node); }

  bool has(const GraphNode& node) const { return stages_.contains(&node); }

  // Both take a node that has been set up.
  Stage& stage(const GraphNode& node) const { return *stages_.at(&node); }
  const Value& stream(const GraphNode& node) const { return streams_.at(&node); }

 private:
  void add_task(Stage& stage, Value& run);
  void open_readers(DataPath& path, const GraphNode& batcher);
  void reserve_memory(const GraphNode& node, std::size_t bytes);
  void open_rest(DataPath& path);

  const Graph& graph_;
  Findings own_findings_;
  Findings& findings_;
  ClassUnion classes_;
  Value attachments_;
  std::atomic<std::int64_t> spare_memory_;
  std::set<std::string> attached_;  // by stages, as against inherited
  HashesByReader hashes_;           // until the paths are open
  bool validates_on_training_data_ = false;
  std::map<const GraphNode*, std::unique_ptr<Stage>> stages_;
  Streams streams_;
  std::vector<std::pair<const GraphNode*, Remedy>> remedies_;
  Tracer* tracer_ = nullptr;
  std::size_t reserved_ = 0;  // of memory, by stages
  std::deque<DataPath> paths_;
};

}  // namespace flowrun::runtime
