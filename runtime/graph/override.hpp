// `--set` and `[set]`: changes to a document, addressed by dotted paths.
#pragma once

#include <string>
#include <vector>

#include "runtime/graph/document.hpp"

namespace flowrun::runtime {

// `assignment` is PATH=VALUE. `flag` is how messages name it.
void apply_assignment(Document& document, const std::string& assignment, const std::string& flag);

// The entries of a [set] table, in the order of the file.
void apply_overrides(Document& document, const Setting& table);

void apply_override(Document& document, const std::vector<std::string>& path, Setting value);

// Puts `item` into `table` under its key. Tables merge, but a new `type` resets its table.
void merge(Setting& table, Setting item);

}  // namespace flowrun::runtime
