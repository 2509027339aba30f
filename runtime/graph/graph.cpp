#include "runtime/graph/graph.hpp"

#include <flowrun/canvases.h>
#include <flowrun/device_finder.h>

#include <algorithm>
#include <array>
#include <flowrun/storage.hpp>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/base/storage/retry.hpp"
#include "runtime/graph/batch_shape.hpp"
#include "runtime/graph/node_builder.hpp"
#include "runtime/graph/wiring.hpp"
#include "runtime/plugin/parameters/binder.hpp"
#include "runtime/plugin/remote/remote_storage.hpp"

namespace flowrun::runtime {
namespace {

Origin origin_of(const Document& document, const char* run_key) {
  const Setting* setting = document.run.find(run_key);
  return setting != nullptr ? setting->origin : document.origin;
}

Value bind_run(Document& document, Variables& variables) {
  const Value declarations = declarations_of<RunKeys>();
  std::vector<std::string> names;
  for (const Value& declaration : declarations.items()) names.push_back(declaration["name"].text());
  Catalog unused;
  Value run = Binder(variables, unused).bind_table(declarations, document.run, "run", "[run] takes: " + join(names));

  for (const std::string& folder : run["plugin_path"].texts()) {
    if (!storage::is_folder(folder)) {
      refuse(origin_of(document, "plugin_path"), formatted("run.plugin_path names {}, which is not a folder", folder),
             "name the folder that holds the plugin's .so or .py file");
    }
  }
  if (run.contains("mirror") && !run["mirror"].text().starts_with("s3://")) {
    refuse(origin_of(document, "mirror"), "run.mirror is not in a bucket",
           "write s3://BUCKET/FOLDER; --out puts a run on another disk");
  }
  return run;
}

// The devices come before the nodes are bound, so a fault that is met here is left for then.
const Plugin* device_finder_of(Document& document, Variables& variables, Catalog& catalog) {
  for (Setting& chain : document.chains.items) {
    for (Setting& node : chain.items) {
      try {
        Setting* enabled = node.find("enabled");
        if (enabled != nullptr && variables.follow(*enabled).scalar == Value(false)) continue;
        Setting& stage = *node.find("stage");
        const std::string name = variables.follow(stage).is_text() ? variables.text(stage) : "";
        const Plugin* plugin = name.ends_with("_trainer") ? catalog.find(name) : nullptr;
        if (plugin != nullptr && plugin->has(FLOWRUN_DEVICE_FINDER)) return plugin;
      } catch (const Refusal&) {
        continue;
      }
    }
  }
  return nullptr;
}

}  // namespace

RunKeys bind_run(Document& document) {
  Variables variables(document.vars);
  return keys_from<RunKeys>(bind_run(document, variables));
}

void apply_storage_keys(const RunKeys& run, const Document& document) {
  if (run.storage_timeout.unit != Interval::Unit::seconds) {
    refuse(origin_of(document, "storage_timeout"), "run.storage_timeout must be a time",
           "as in storage_timeout = \"10 min\"");
  }
  set_storage_timeout(run.storage_timeout.count);
  set_storage_cache(run.storage_cache ? run.storage_cache->count : RunKeys::default_storage_cache);
}

const char* name_of(Role role) {
  constexpr std::array names{FLOWRUN_READER,  FLOWRUN_TRANSFORM,  FLOWRUN_BATCHER,   FLOWRUN_BATCH_TRANSFORM,
                             FLOWRUN_TRAINER, FLOWRUN_COLLECTIVE, FLOWRUN_EVALUATOR, FLOWRUN_OBSERVER};
  return names.at(std::size_t(role));
}

Graph::Graph(Document document, bool data_only, const Placement& placement) : document_(std::move(document)) {
  Variables variables(document_.vars);
  run_values_ = bind_run(document_, variables);
  run_ = keys_from<RunKeys>(run_values_);
  apply_storage_keys(run_, document_);
  catalog_ = std::make_unique<Catalog>(run_.plugin_path);
  catalog_->defaults = document_.defaults;
  catalog_->processes = placement.processes;
  announce_to_libraries(make_budget(run_, placement), placement);  // for the trainer that the next line may load
  const Plugin* finder = data_only ? nullptr : device_finder_of(document_, variables, *catalog_);
  try {
    devices_ = std::make_unique<Devices>(run_.devices, run_.replicas, *catalog_, placement, finder);
  } catch (const Refusal& refusal) {
    throw Refusal(formatted("{}: {}", origin_of(document_, "devices").text(), refusal.what()));
  }
  catalog_->on_device = devices_->take_batches();
  budget_ = make_budget(run_, placement, int(devices_->own().size()));
  if (budget_.replicas % budget_.processes != 0) {
    refuse(origin_of(document_, "replicas"),
           formatted("{} in all cannot be divided among {} processes", counted(budget_.replicas, "replica"),
                     budget_.processes),
           "choose a multiple of that, or leave it out for one each");
  }
  announce_to_libraries(budget_, placement);

  Binder binder(variables, *catalog_);
  sorted_ = build_nodes(document_, binder, data_only, nodes_);
  if (!data_only) variables.warn_of_unused();
  variables.pin_paths();
  // The budget had to come before the nodes, whose libraries read it as they load, and only they tell the batch.
  devices_->fit_to(batch_shape_of(*this));
  if (devices_->spare() > 0) budget_.replicas = budget_.processes * int(devices_->own().size());
  check_wiring(*this);
}

std::string Graph::images() const {
  return !devices_->take_batches() || !devices_->stage().plugin().has(FLOWRUN_CANVASES) ? "floats" : run_.images;
}

std::string Graph::images(const GraphNode& node) const {
  return std::ranges::any_of(batch_stages_after(node), &GraphNode::active) ? "floats" : images();
}

std::vector<const GraphNode*> Graph::active(Role role) const {
  std::vector<const GraphNode*> result;
  for (const GraphNode* node : sorted_) {
    if (node->role == role && node->active()) result.push_back(node);
  }
  return result;
}

const GraphNode& Graph::batcher(const std::string& chain) const {
  const GraphNode* found = nullptr;
  std::vector<std::string> chains;
  for (const GraphNode* node : sorted_) {
    if (node->role != Role::batcher) continue;
    const bool is_default = found == nullptr || node->chain == "train" || node->feeds_absent_trainer;
    if (chain.empty() ? is_default : node->chain == chain || node->id == chain) found = node;
    chains.push_back(node->chain);
    if (chain.empty() && node->feeds_absent_trainer) break;
  }
  if (const auto trainers = active(Role::trainer); chain.empty() && !trainers.empty()) {
    found = &batcher_before(*trainers[0]);
  }
  if (found != nullptr) {
    if (!found->live) refuse(found->origin, "no reader that is switched on feeds " + found->id, "switch one on");
    return *found;
  }
  refuse(document_.origin, formatted("there is no chain \"{}\" with a batcher", chain),
         did_you_mean(chain, chains) + "those with one are: " + join(chains));
}

bool Graph::is_evaluated(const GraphNode& node) const {
  if (active(Role::trainer).empty()) return &node != &batcher();
  return consumer_of(node, Role::evaluator) != nullptr;
}

std::vector<const GraphNode*> Graph::batchers_up_to(const std::string& chain) const {
  const GraphNode* wanted = &batcher(chain);
  std::vector<const GraphNode*> batchers{&batcher()};
  for (const GraphNode* other : active(Role::batcher)) {
    if (batchers.back() != wanted && is_evaluated(*other)) batchers.push_back(other);
  }
  if (batchers.back() != wanted) batchers.push_back(wanted);
  return batchers;
}

}  // namespace flowrun::runtime
