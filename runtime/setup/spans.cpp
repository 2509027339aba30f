#include "runtime/setup/spans.hpp"

#include <algorithm>

#include "formats/formatted.hpp"
#include "runtime/base/console.hpp"
#include "runtime/setup/training_plan.hpp"

namespace flowrun::runtime {
namespace {

using contract::FieldDescription;

Value lasting_part(Value stream) {
  Value& fields = stream.entry(&contract::Stream::fields);
  for (const std::string& name : fields.keys()) {
    for (const char* key : {"changed_by", "moved_by", "size", "padded_with"}) fields.entry(name).erase(key);
  }
  return stream;
}

}  // namespace

// A stage of pairs is still called, for each sample alone, so it may make fields.
void allow_for_absence(const Graph& graph, const DataPath& path, const GraphNode& node, const Value& before,
                       Value& after) {
  const std::string& key = node.span.keys().at(0);
  if (graph.is_evaluated(path.batcher())) {
    refuse(node.origin, formatted("{} has `{}`, but its chain is for validation", node.id, key), "remove that key");
  }
  if (!node.takes_pairs() && lasting_part(before) != lasting_part(after)) {
    refuse(node.origin, formatted("{} has `{}`, but the stages after it rely on what it does", node.id, key),
           "remove that key, which is for augmenters");
  }
  Value& fields = after.entry(&contract::Stream::fields);
  for (const std::string& name : fields.keys()) {
    if (fields[name][&FieldDescription::size] != before[&contract::Stream::fields][name][&FieldDescription::size]) {
      fields.entry(name).erase(&FieldDescription::size);
    }
  }
}

void plan_spans(const RunKeys& run, DataPath& path) {
  for (PathNode& at : path.nodes) {
    if (at.stage == nullptr || at.node->span.size() == 0) continue;
    const auto keys = keys_from<SpanKeys>(at.node->span);
    const std::optional<std::int64_t> total = planned_steps(run, path.sampler);
    if (!total && (keys.skip_last || keys.only_last)) {
      refuse(at.node->origin, formatted("{} counts from the end of the run, whose length is not set", at.node->id),
             "set steps or epochs under [run]");
    }
    const auto steps = [&](const Interval& interval) { return interval.steps(path.sampler.batches_per_epoch()); };
    auto& [begin, end] = at.steps;
    if (keys.skip_first) begin = steps(*keys.skip_first);
    if (keys.only_first) end = steps(*keys.only_first);
    if (keys.only_last) begin = std::max(begin, total.value_or(0) - steps(*keys.only_last));
    if (keys.skip_last) end = std::min(end, total.value_or(0) - steps(*keys.skip_last));
    if (begin >= std::min(end, total.value_or(end))) {
      warn(formatted("{}: {} is limited to a span that no step of this run lies in", at.node->origin.text(),
                     at.node->id));
    }
  }
}

}  // namespace flowrun::runtime
