#include "runtime/setup/replica_plan.hpp"

#include <algorithm>

#include "formats/formatted.hpp"
#include "formats/text.hpp"

namespace flowrun::runtime {
namespace {

void refuse_resampling(const DataPath& validation) {
  for (const std::string& mixer : validation.stream[&contract::Stream::mixed_by].texts()) {
    refuse(validation.batcher().origin, formatted("{} mixes samples, and scores go by `labels` alone", mixer),
           "remove it from the validation chain");
  }
  for (const PathNode& at : validation.nodes) {
    if (at.node->reader_keys.balance == 0 && at.node->shares.size() < 2) continue;
    const char* key = at.node->shares.size() < 2 ? "balance" : "shares";
    refuse(
        at.node->origin,
        formatted("with `{}` at {}, an evaluation would count some samples twice and others never", key, at.node->id),
        "remove it from the validation chain");
  }
}

// The sampler parts neither a pair nor a group, so it would cut only at every other group, and leave replicas idle.
void refuse_pairs_across_groups(const DataPath& path, const GraphNode& trainer, std::int64_t group) {
  if (group == 1 || group % 2 == 0) return;
  for (const PathNode& at : path.nodes) {
    if (!at.node->takes_pairs()) continue;
    refuse(
        trainer.origin,
        formatted("{} takes samples in groups of {}, which would part the pairs of {}", trainer.id, group, at.node->id),
        formatted("make the groups even, as with --set {}.batch_norm_group={}", trainer.id, group + 1));
  }
}

std::string normalization_text(const Value& normalization) {
  if (normalization.is_null()) return "not at all";
  std::vector<std::string> parts;
  for (const std::string& key : normalization.keys()) {
    std::vector<std::string> levels;
    for (const Value& level : normalization[key].items()) levels.push_back(formatted("{:g}", level.real()));
    parts.push_back(formatted("{} [{}]", key, join(levels)));
  }
  return join(parts);
}

}  // namespace

const GraphNode& ReplicaPlan::trainer_of(const Graph& graph) {
  if (graph.active(Role::trainer).empty()) {
    refuse(graph.document().origin, "the graph has no trainer", "add one after the batcher, or switch it on");
  }
  return *graph.active(Role::trainer)[0];
}

Value ReplicaPlan::settings_for(std::int64_t steps) const {
  return Value::table({{"steps", steps},
                       {"steps_per_epoch", data().sampler.batches_per_epoch()},
                       {"batch_size", data().sampler.batch_size()},
                       {"batcher", data().batcher().id}});
}

std::string ReplicaPlan::other_normalization(const DataPath& path) const {
  const Value trained = normalization_of(assembly_.stream(*trainer_));
  if (normalization_of(path.stream) == trained) return {};
  return formatted("\n  training: {}\n  validation: {}", normalization_text(trained),
                   normalization_text(normalization_of(path.stream)));
}

void ReplicaPlan::add_trainer(const Value& run, const Value& stream) {
  assembly_.add(*trainer_, run, stream);
  refuse_pairs_across_groups(data(), *trainer_, cuts().group);
  for (const GraphNode* node : graph().active(Role::collective)) {
    collective_ = &assembly_.add(*node, run, assembly_.stream(*trainer_));
    exchange_ = assembly_.stream(*node)["exchange"];
  }
}

Stage& ReplicaPlan::add_evaluator(const GraphNode& evaluator, const DataPath& path, Value run) {
  const Value& trained = assembly_.stream(*trainer_);
  for (const auto& [parameter, child] : assembly_.stage(*trainer_).children()) {
    check_needs(evaluator, child.stage->plugin(), path.stream);
  }
  refuse_resampling(path);
  check_column_names(evaluator, trained, path.stream);
  check_raster_shapes(evaluator, trained, path.stream);
  if (path.stream[&contract::Stream::classes] != trained[&contract::Stream::classes]) {
    refuse(evaluator.origin, formatted("{} gets other classes than {}", evaluator.id, trainer_->id),
           "a stage that changes the classes must be in both chains");
  }
  Value stream = path.stream;
  stream.entry(&contract::Stream::task) = trained[&contract::Stream::task];
  run.entry(&contract::Run::trained) = trained;
  Stage& stage = assembly_.add(evaluator, run, stream);
  if (const std::string both = other_normalization(path);
      !both.empty() && !assembly_.stream(evaluator)["own_normalization"].flag()) {
    refuse(evaluator.origin,
           formatted("{} and {} normalise differently, so the metrics would mislead{}", trainer_->chain,
                     evaluator.chain, both),
           formatted("give both the same `normalize`; if it is meant, set {}.own_normalization = true", evaluator.id));
  }
  return stage;
}

Cuts ReplicaPlan::cuts() const {
  const Value& stream = assembly_.stream(*trainer_);
  return {std::max(1, get_key(stream, &contract::Stream::accumulate)),
          std::max(1, get_key(stream, &contract::Stream::group))};
}

void ReplicaPlan::abort_exchanges() const {
  if (collective_ == nullptr) return;
  collective_->ability<flowrun_collective>(FLOWRUN_COLLECTIVE).abort(collective_->instance());
}

}  // namespace flowrun::runtime
