#include "runtime/graph/own_keys.hpp"

#include <algorithm>

#include "runtime/base/keys.hpp"

namespace flowrun::runtime {

bool works_on_batches(const Plugin& plugin) {
  constexpr std::array earlier{FLOWRUN_READER, FLOWRUN_TRANSFORM, FLOWRUN_PAIR_TRANSFORM, FLOWRUN_BATCHER};
  return plugin.has(FLOWRUN_BATCH_TRANSFORM) &&
         std::ranges::none_of(earlier, [&](const char* ability) { return plugin.has(ability); });
}

Value keys_of_its_kind(const Plugin& plugin) {
  if (plugin.has(FLOWRUN_READER)) return declarations_of<ReaderKeys>();
  Value keys = Value::list();
  if (!plugin.has(FLOWRUN_TRANSFORM) && !plugin.has(FLOWRUN_PAIR_TRANSFORM) && !works_on_batches(plugin)) return keys;
  const Value all = declarations_of<SpanKeys>();
  for (const Value& declaration : all.items()) {
    const auto is_namesake = [&](const Value& own) { return own["name"] == declaration["name"]; };
    if (std::ranges::none_of(plugin.schema()["parameters"].items(), is_namesake)) keys.append(declaration);
  }
  return keys;
}

}  // namespace flowrun::runtime
