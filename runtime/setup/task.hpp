// Finds the plugin of a model's task, which knows its metrics, its predictions and its checks of the data.
#pragma once

#include <flowrun/task.h>

#include <flowrun/contracts/display.hpp>

#include "runtime/plugin/catalog.hpp"

namespace flowrun::runtime {

// The one that a trainer's stream names. Null if it names none, or no such task is on the plugin path.
const Plugin* find_task(const Value& trained, Catalog& catalog);

// Those that a plugin of an earlier SDK lacks are null. So are all, and the size is 0, for no plugin or no task.
flowrun_task functions_of(const Plugin* plugin);

// Blank for no plugin, or for one that has none.
contract::TaskDisplay display_of(const Plugin* task);

}  // namespace flowrun::runtime
