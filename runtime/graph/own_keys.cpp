#include "runtime/graph/own_keys.hpp"

#include <algorithm>

#include "runtime/base/keys.hpp"

namespace flowrun::runtime {

Value keys_of_its_kind(const Plugin& plugin) {
  if (plugin.has(FLOWRUN_READER)) return declarations_of<ReaderKeys>();
  Value keys = Value::list();
  if (!plugin.has(FLOWRUN_TRANSFORM) && !plugin.has(FLOWRUN_PAIR_TRANSFORM)) return keys;
  const Value all = declarations_of<SpanKeys>();
  for (const Value& declaration : all.items()) {
    const auto is_namesake = [&](const Value& own) { return own["name"] == declaration["name"]; };
    if (std::ranges::none_of(plugin.schema()["parameters"].items(), is_namesake)) keys.append(declaration);
  }
  return keys;
}

}  // namespace flowrun::runtime
