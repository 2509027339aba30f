#include "runtime/setup/training_plan.hpp"

#include <algorithm>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/base/console.hpp"
#include "runtime/graph/wiring.hpp"
#include "runtime/setup/identity.hpp"

namespace flowrun::runtime {
namespace {

std::vector<const GraphNode*> batchers_in_use(const Graph& graph, const GraphNode& trainer, bool bare) {
  if (bare) return {&batcher_before(trainer)};
  if (!graph.run().steps && !graph.run().epochs) {
    refuse(graph.document().origin, "the graph does not say how long to train",
           "set steps or epochs under [run], or pass --set run.epochs=10");
  }
  std::vector<const GraphNode*> batchers{&batcher_before(trainer)};
  for (const GraphNode* evaluator : graph.active(Role::evaluator)) batchers.push_back(&batcher_before(*evaluator));
  for (const GraphNode* batcher : graph.active(Role::batcher)) {
    if (end_of_data(*batcher).outputs.empty()) {
      warn(formatted("{}: no trainer or evaluator reads from {}, so that chain does not run", batcher->origin.text(),
                     batcher->id));
    }
  }
  return batchers;
}

bool may_have_objects(const PathNode& reader, std::int64_t count) {
  const Stage& stage = *reader.stage;
  if (!stage.plugin().has(FLOWRUN_LABELLED)) return true;
  for (std::int64_t index = 0; index < count; ++index) {
    if (!stage.labels_of(index).empty()) return true;
  }
  return false;
}

// Its loss would be 0, which looks like success.
void refuse_if_all_is_background(const DataPath& path, const Findings& findings) {
  const auto has_objects = [&](const PathReader& reader) {
    return may_have_objects(path.nodes[reader.node], reader.count);
  };
  if (!path.stream[&contract::Stream::fields].contains("boxes") || std::ranges::any_of(path.readers, has_objects)) {
    return;
  }
  std::vector<std::string> lines = findings.lines();
  lines.emplace_back("mend the annotations, or choose a split that has some");
  refuse(path.nodes[0].node->origin, formatted("no sample of {} has a labelled box", path.batcher().chain),
         join(lines, "\n  "));
}

void warn_of_untrained_classes(const DataPath& training, const GraphNode& trainer) {
  const std::vector<std::string> names = training.stream[&contract::Stream::classes].texts();
  std::size_t known = 0;
  for (const PathReader& reader : training.readers) {
    for (const std::int64_t number : reader.class_numbers) known = std::max(known, std::size_t(number) + 1);
  }
  if (known >= names.size()) return;
  warn(formatted("{}: only the validation data has the classes {}, so they count in the metrics but are never learnt",
                 trainer.origin.text(), join_some(std::span(names).subspan(known), 20)));
}

}  // namespace

std::optional<std::int64_t> planned_steps(const RunKeys& run, const Sampler& sampler) {
  return run.epochs ? *run.epochs * sampler.batches_per_epoch() : run.steps;
}

TrainingPlan::TrainingPlan(const Graph& graph, bool bare, Restored restored)
    : ReplicaPlan(graph, batchers_in_use(graph, trainer_of(graph), bare), std::move(restored)),
      steps_(planned_steps(graph.run(), data().sampler).value_or(0)) {
  for (const DataPath& path : assembly().paths()) refuse_if_all_is_background(path, assembly().findings());
  Value run = settings_for(steps_);
  add_trainer(run, data().stream);
  if (bare) return;
  const Value trained = assembly().stream(trainer());
  for (const GraphNode* evaluator : graph.active(Role::evaluator)) {
    const DataPath& path = assembly().paths()[validations_.size() + 1];
    add_evaluator(*evaluator, path, run);
    validations_.push_back({evaluator, &path});
  }
  warn_of_untrained_classes(data(), trainer());

  run.entry(&contract::Run::metrics) = Value::table();
  for (const Validation& validation : validations_) {
    const Value& metrics = assembly().stream(*validation.evaluator)["metrics"];
    for (const std::string& name : metrics.keys()) {
      run.entry(&contract::Run::metrics).entry(validation.evaluator->chain + "." + name) = metrics[name];
    }
    for (const PathReader& reader : validation.path->readers) {
      const Value& split = validation.path->nodes[reader.node].node->parameters["split"];
      if (split.type() == Value::Type::text) {
        run.entry(&contract::Run::splits).entry(validation.evaluator->chain).append(split);
      }
    }
  }
  for (const GraphNode* node : graph.active(Role::observer)) {
    Stage& stage = assembly().add(*node, run, trained);
    if (node->plugin->has(FLOWRUN_STORE)) store_ = &stage;
  }
  attachments_ = read_attachments(assembly().attachments());
}

Value TrainingPlan::identity() const {
  std::vector<const GraphNode*> others{&trainer()};
  for (const Validation& validation : validations_) others.push_back(validation.evaluator);
  std::ranges::copy(graph().active(Role::collective), std::back_inserter(others));
  return identity_of(assembly(), others);
}

}  // namespace flowrun::runtime
