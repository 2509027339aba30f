#include "runtime/setup/task.hpp"

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "formats/formatted.hpp"
#include "runtime/base/status.hpp"

namespace flowrun::runtime {

flowrun_task functions_of(const Plugin* plugin) {
  flowrun_task functions{};
  if (plugin == nullptr) return functions;
  const auto* table = static_cast<const flowrun_task*>(plugin->functions().ability(FLOWRUN_TASK));
  if (table == nullptr) return functions;
  if (table->size < offsetof(flowrun_task, charts)) {
    throw Refusal(formatted("{}: the plugin's flowrun_task is incomplete\n  set its `size` to its sizeof",
                            plugin->file().string()));
  }
  std::memcpy(&functions, table, std::min(table->size, sizeof functions));
  return functions;
}

const Plugin* find_task(const Value& trained, Catalog& catalog) {
  const Plugin* plugin =
      trained[&contract::Stream::task].is_null() ? nullptr : catalog.find(trained[&contract::Stream::task].text());
  return functions_of(plugin).size > 0 ? plugin : nullptr;
}

contract::TaskDisplay display_of(const Plugin* task) {
  const flowrun_task functions = functions_of(task);
  Value display;
  if (functions.display != nullptr) check(functions.display(display.receiver()));
  return from_value<contract::TaskDisplay>(display);
}

}  // namespace flowrun::runtime
