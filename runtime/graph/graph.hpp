// A checked graph: its plugins are loaded, its parameters bound and its edges known. No data has been touched.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "runtime/base/budget.hpp"
#include "runtime/base/keys.hpp"
#include "runtime/device/devices.hpp"
#include "runtime/graph/document.hpp"
#include "runtime/plugin/catalog.hpp"

namespace flowrun::runtime {

// Follows from a plugin's abilities.
enum class Role : std::uint8_t {
  reader,
  transform,
  batcher,
  batch_transform,
  trainer,
  collective,
  evaluator,
  observer
};

const char* name_of(Role role);

struct GraphNode {
  std::string chain;
  std::string name;
  std::string id;  // CHAIN.NAME
  Origin origin;
  const Plugin* plugin = nullptr;
  Role role = Role::transform;
  Value parameters;  // the stage's own
  NodeKeys keys;
  ReaderKeys reader_keys;
  Value span = Value::table();   // those of SpanKeys that are set
  bool order_is_chosen = false;  // `shuffle` is set, by the graph or by the run that it continues

  // A node that no sample can reach, behind a disabled reader or trainer, is not live and has no edges.
  bool live = true;
  bool feeds_absent_trainer = false;  // a batcher of a graph that is loaded `data_only`
  std::vector<GraphNode*> inputs;
  std::vector<GraphNode*> outputs;
  std::vector<double> shares;  // one per input, or none

  bool active() const { return live && keys.enabled; }
  std::optional<int> concurrency() const { return plugin->schema()["serial"].flag() ? 1 : keys.concurrency; }
  bool takes_pairs() const { return active() && plugin->has(FLOWRUN_PAIR_TRANSFORM); }
  bool takes_partners() const {
    return active() && role == Role::transform && !takes_pairs() && plugin->has(FLOWRUN_PARTNERS);
  }
};

// Its [run] table alone.
RunKeys bind_run(Document& document);

// `storage_timeout` and `storage_cache` hold for the whole process. A Graph applies its own.
void apply_storage_keys(const RunKeys& run, const Document& document);

// A copy would point into the original.
class Graph {
 public:
  // `data_only` leaves out all that follows a batcher and its stages on whole batches, so that no trainer's libraries
  // are loaded.
  explicit Graph(Document document, bool data_only = false, const Placement& placement = {});
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  const Document& document() const { return document_; }
  const RunKeys& run() const { return run_; }
  const Value& run_values() const { return run_values_; }
  const Budget& budget() const { return budget_; }
  Catalog& catalog() const { return *catalog_; }
  const Devices& devices() const { return *devices_; }

  // run.images as it takes effect: the CPU makes them unless a device can.
  std::string images() const;

  // For that batcher's chain, where a stage on whole batches also leaves them to the CPU.
  std::string images(const GraphNode& node) const;

  // Each after its inputs, and otherwise in the order of the file.
  const std::vector<GraphNode*>& nodes() const { return sorted_; }
  std::vector<const GraphNode*> active(Role role) const;

  // The batcher of that chain. With no chain given, the one that feeds the trainer, or else the first.
  const GraphNode& batcher(const std::string& chain = "") const;

  // Whether that batcher feeds an evaluator. Without a trainer, all but the default one count as doing so.
  bool is_evaluated(const GraphNode& node) const;

  // The chain's batcher and those that a run opens before it, which decide its classes' numbers and its vocabularies.
  std::vector<const GraphNode*> batchers_up_to(const std::string& chain) const;

 private:
  Document document_;
  Value run_values_;
  RunKeys run_;
  Budget budget_;
  std::unique_ptr<Catalog> catalog_;
  std::unique_ptr<Devices> devices_;
  std::deque<GraphNode> nodes_;
  std::vector<GraphNode*> sorted_;
};

}  // namespace flowrun::runtime
