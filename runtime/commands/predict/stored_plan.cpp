#include "runtime/commands/predict/stored_plan.hpp"

#include <flowrun/contracts/snapshot.hpp>

#include "formats/text.hpp"
#include "runtime/plugin/parameters/variables.hpp"
#include "runtime/train/snapshot.hpp"

namespace flowrun::runtime {
namespace {

void list_flagged_keys(Setting& table, const std::string& prefix, Variables& variables, Value& keys) {
  for (Setting& item : table.items) {
    if (Setting& value = variables.follow(item); value.is_table()) {
      list_flagged_keys(value, prefix + item.key + ".", variables, keys);
    } else if (item.origin.line == 0 && item.origin.source.starts_with("--set ")) {
      keys.append(prefix + item.key);
    }
  }
}

// As in "model.file". The run's own files may be a stranger's, so only these say what the user wants.
Value keys_set_by_user(Document document, const GraphNode& node) {
  Variables variables(document.vars);
  Value keys = Value::list();
  for (Setting& written : document.chains.find(node.chain)->items) {
    if (node_name(written) == node.name) list_flagged_keys(written, "", variables, keys);
  }
  return keys;
}

}  // namespace

StoredPlan::StoredPlan(const Graph& graph, const CutGraph& cut, Record snapshot, const std::filesystem::path& folder,
                       bool trusts)
    : ReplicaPlan(graph, {&graph.batcher(cut.batcher)},
                  {snapshot.attributes[&contract::Snapshot::layout][&contract::GraphLayout::read_classes].texts(),
                   unpack_attachments(snapshot)}),
      snapshot_(std::move(snapshot)) {
  const std::vector<std::string> known = stored()["layout"]["read_classes"].texts();
  if (const std::span<const std::string> found = assembly().classes(); found.size() > known.size()) {
    refuse(data().nodes[0].node->origin,
           "the data has classes that the model does not know: " + join_some(found.subspan(known.size()), 20),
           "it knows: " + join(known));
  }
  Value run = settings_for(1);
  run.entry(&contract::Run::applies_checkpoint) = true;
  run.entry(&contract::Run::predicts) = data().readers[0].reads_inputs;
  run.entry(&contract::Run::run_folder) = folder.string();
  run.entry(&contract::Run::set_by_user) = keys_set_by_user(graph.document(), trainer());
  run.entry(&contract::Run::trusts) = trusts;
  add_trainer(run, stored()["stream"]);
  // An evaluator refuses that by itself.
  if (const std::string both = other_normalization(data());
      !both.empty() && data().readers[0].reads_inputs && !cut.own_normalization) {
    refuse(data().batcher().origin,
           "the images are not normalised as in training, so the outputs would be wrong" + both,
           "give both the same `normalize`; if it is meant, set own_normalization = true on the chain's evaluator");
  }
  load_stage_states(*this, snapshot_);
}

Stage& StoredPlan::add_evaluator() {
  const std::vector<const GraphNode*> evaluators = graph().active(Role::evaluator);
  if (evaluators.empty()) refuse(data().batcher().origin, "the chain's evaluator is switched off", "switch it on");
  return ReplicaPlan::add_evaluator(*evaluators[0], data(), settings_for(1));
}

void StoredPlan::load(ReplicaPool& replica_pool) {
  replica_pool.each([this](OpenReplica& replica) { replica.load(snapshot_); });
}

}  // namespace flowrun::runtime
