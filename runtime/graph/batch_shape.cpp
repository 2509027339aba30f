#include "runtime/graph/batch_shape.hpp"

#include <algorithm>

#include "runtime/graph/wiring.hpp"

namespace flowrun::runtime {
namespace {

std::optional<std::int64_t> whole_parameter(const GraphNode& node, const char* key) {
  const Value& value = node.parameters[key];
  if (value.type() != Value::Type::integer) return std::nullopt;
  return value.integer();
}

}  // namespace

BatchShape batch_shape_of(const Graph& graph) {
  BatchShape shape;
  for (const GraphNode* batcher : graph.active(Role::batcher)) {
    const GraphNode* trainer = consumer_of(*batcher, Role::trainer);
    if (batcher->plugin->name() != "batcher" || (trainer == nullptr && !batcher->feeds_absent_trainer)) continue;
    shape.samples = whole_parameter(*batcher, "size");
    shape.tokens = whole_parameter(*batcher, "tokens");
    const auto knows_lengths = [](const GraphNode* node) { return node->plugin->has(FLOWRUN_MEASURED); };
    shape.has_sentences = std::ranges::any_of(ancestry(*batcher), knows_lengths);
    if (trainer != nullptr && trainer->parameters["batch_norm"] == Value("groups")) {
      // Binding has filled in the default of the trainer's schema.
      shape.group = whole_parameter(*trainer, "batch_norm_group").value_or(shape.group);
    }
    break;
  }
  return shape;
}

}  // namespace flowrun::runtime
