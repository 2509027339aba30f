#include "runtime/train/snapshot.hpp"

#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "formats/text.hpp"
#include "runtime/setup/streams.hpp"

namespace flowrun::runtime {
namespace {

using contract::Snapshot;
using contract::Stream;

// By chain, so that the weights can be used without the graph.
ByName<std::vector<contract::PreprocessingStep>> preprocessing_of(const TrainingPlan& plan) {
  ByName<std::vector<contract::PreprocessingStep>> chains;
  for (const DataPath& path : plan.assembly().paths()) {
    auto& steps = chains.entry(path.batcher().chain) = {};
    for (const PathNode& at : path.nodes) {
      if (at.stage == nullptr || at.node->role == Role::reader || at.node->role == Role::batcher) continue;
      steps.push_back({at.node->id, at.node->plugin->name(), at.node->parameters});
    }
  }
  return chains;
}

contract::GraphLayout layout_of(const TrainingPlan& plan) {
  contract::GraphLayout layout{.trainer = plan.trainer().id,
                               .model = plan.trainer().parameters["model"],
                               .read_classes = plan.assembly().classes()};
  for (const GraphNode* node : plan.graph().nodes()) layout.roles.entry(node->id) = name_of(node->role);
  for (const auto& [evaluator, path] : plan.validations()) {
    std::vector<std::string>& nodes = layout.validations.entry(evaluator->chain);
    for (const PathNode& at : path->nodes) {
      const std::string& id = nodes.emplace_back(at.node->id);
      if (is_decoder(*at.node, plan.assembly().stream(*at.node))) layout.decoders.entry(id) = true;
    }
    nodes.push_back(evaluator->id);
  }
  return layout;
}

Stream trained_stream(const ReplicaPlan& plan) { return from_value<Stream>(plan.assembly().stream(plan.trainer())); }

}  // namespace

Record begin_snapshot(const TrainingPlan& plan, const contract::Report& report) {
  Record snapshot = plan.attachments();
  snapshot.attributes = to_value(
      Snapshot{report, trained_stream(plan), preprocessing_of(plan), layout_of(plan), plan.assembly().save_states()});
  return snapshot;
}

void restore_stages(const TrainingPlan& plan, const Record& snapshot) {
  const std::vector<std::string> before = get_key(snapshot.attributes, &Snapshot::stream).classes;
  if (const std::vector<std::string> now = trained_stream(plan).classes; before != now) {
    throw Refusal(formatted("the checkpoint knows the classes {}, but the data has {}\n  start a new run with --fresh",
                            join_some(before, 20), join_some(now, 20)));
  }
  require_same_attachments(snapshot, plan.attachments());
  load_stage_states(plan, snapshot);
}

void load_stage_states(const ReplicaPlan& plan, const Record& snapshot) {
  const Value before = get_key(snapshot.attributes, &Snapshot::stream).architecture;
  if (const Value now = trained_stream(plan).architecture; !before.is_null() && before != now) {
    throw Refusal(formatted("the checkpoint's model has {}, and this one {}\n  leave the model as it was",
                            to_json(before), to_json(now)));
  }
  plan.assembly().load_states(get_key(snapshot.attributes, &Snapshot::stages));
}

}  // namespace flowrun::runtime
