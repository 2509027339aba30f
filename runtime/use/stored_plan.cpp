#include "runtime/use/stored_plan.hpp"

#include <format>

#include "formats/text.hpp"
#include "runtime/engine/snapshot.hpp"

namespace flowrun::runtime {

StoredPlan::StoredPlan(const Graph& graph, const std::string& batcher, Record snapshot)
    : ReplicaPlan(graph, {&graph.batcher(batcher)},
                  {snapshot.attributes["layout"]["read_classes"].texts(), unpack_attachments(snapshot)}),
      snapshot_(std::move(snapshot)) {
  const std::vector<std::string> known = stored()["layout"]["read_classes"].texts();
  if (const std::span<const std::string> found = assembly().classes(); found.size() > known.size()) {
    refuse(data().nodes[0].node->origin,
           "the data has classes that the model does not know: " + join(found.subspan(known.size())),
           "it knows: " + join(known));
  }
  Value run = settings_for(1);
  run.entry("applies_checkpoint") = true;
  run.entry("predicts") = data().readers[0].reads_inputs;
  add_trainer(run, stored()["stream"]);
  load_stage_states(*this, snapshot_);
}

Stage& StoredPlan::add_evaluator() {
  const std::vector<const GraphNode*> evaluators = graph().active(Role::evaluator);
  if (evaluators.empty()) refuse(data().batcher().origin, "the chain's evaluator is switched off", "switch it on");
  return ReplicaPlan::add_evaluator(*evaluators[0], data(), settings_for(1));
}

void StoredPlan::load(Crew& crew) {
  crew.each([this](OpenReplica& replica) { replica.load(snapshot_); });
}

}  // namespace flowrun::runtime
