#include "runtime/train/early_stop.hpp"

#include "runtime/setup/identity.hpp"

namespace flowrun::runtime {

std::string observers_hash(const TrainingPlan& plan) {
  Value table = Value::table();
  for (const GraphNode* node : plan.graph().active(Role::observer)) {
    table.entry(node->id) = Value::table({{"stage", node->plugin->name()}, {"parameters", node->parameters}});
  }
  return short_hash(table);
}

contract::StopSettings stop_settings(const TrainingPlan& plan) {
  return {short_hash(plan.identity()), observers_hash(plan)};
}

void drop_outdated_stop(Value& attributes, const contract::StopSettings& now) {
  const std::optional<contract::StopSettings> before = get_key(attributes, &contract::Snapshot::stop_settings);
  if (!before || (before->run == now.run && before->observers == now.observers)) return;
  attributes.entry(&contract::Snapshot::report).erase(key_name(&contract::Report::stop_reason));
  if (before->run != now.run) attributes.erase(key_name(&contract::Snapshot::stop_settings));
}

}  // namespace flowrun::runtime
