// What the names of a data set's splits say about them, and which ones `flowrun init` takes.
#pragma once

#include <cstdint>
#include <flowrun/value.hpp>
#include <optional>
#include <span>
#include <string>

namespace flowrun::read {

enum class SplitRole : std::uint8_t { none, train, trainval, val, test };

// By the words in it: "train2017", "seg_train" and "Training" are all for training.
SplitRole role_of(std::string_view name);

// The one of `names` with that role. Of several, it is the one that is a single word, or else they are refused.
std::optional<std::string> name_for(SplitRole role, std::span<const std::string> names, const char* remedy);

// What a reader's `recognize` answers; docs/plugins.md lists the keys of both tables.
class Proposal {
 public:
  // It chooses among the data set's `splits`, or holds a share out, and gives both readers `root` and `split`.
  Proposal(const Value& request, const std::string& title, int priority, std::span<const std::string> splits);

  // For both readers.
  void set(const std::string& key, const Value& value);
  void note(const std::string& text) { table.entry("notes").append(text); }

  const std::string& split(const char* chain) const { return table[chain]["split"].text(); }

  Value table;
};

}  // namespace flowrun::read
