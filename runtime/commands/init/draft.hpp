// A shipped graph with the readers that were proposed for a folder, and its text.
#pragma once

#include "runtime/commands/init/recipe.hpp"
#include "runtime/graph/document.hpp"
#include "runtime/plugin/catalog.hpp"

namespace flowrun::runtime {

class Draft {
 public:
  // It opens the training reader, to see which task its fields are for. `keys` are KEY=VALUE for both readers.
  Draft(const Value& proposal, const std::vector<std::string>& keys);

  // Sets the graph up as a run would, with a model that needs no download, and looks at the data. Refuses a graph that
  // would not start, except for faults of single samples, which it counts.
  void try_out();

  // What `try_out` has learnt of the data. The caller adds the rest.
  Circumstances& circumstances() { return circumstances_; }

  // Starts again from the recipe's graph, with the same readers.
  void follow(const Recipe& recipe);
  const Document& document() const { return document_; }

  // `task`, `classes`, `samples` by chain, `faults` and `notes`.
  const Value& summary() const { return summary_; }

  // What makes another reading of the folder worth a try, or nothing.
  const std::string& flaw() const { return flaw_; }
  bool validates_on_training_data() const { return validates_on_training_data_; }

  void note(const std::string& text) { summary_.entry("notes").append(text); }

  // `data` is how the file names the data set's folder, and `file` how commands name the file.
  std::string text(const std::string& data, const std::string& file) const;

 private:
  Setting reader_of(const char* chain) const;

  Value proposal_;
  std::vector<std::string> keys_;
  std::vector<std::string> assignments_;  // of the keys that are not for the readers
  Setting readers_;                       // by chain
  Circumstances circumstances_;
  Document document_;
  Value summary_;
  std::string flaw_;
  bool validates_on_training_data_ = false;
};

}  // namespace flowrun::runtime
