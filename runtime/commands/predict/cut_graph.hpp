// The part of a run's graph that applies its model: one validation chain, and the trainer. The other stages need not be
// at hand, nor the training data. `stored` is the attributes of a snapshot.
#pragma once

#include <string>
#include <vector>

#include "runtime/graph/document.hpp"

namespace flowrun::runtime {

struct CutGraph {
  Document document;
  std::string batcher;             // of the chain to run
  bool own_normalization = false;  // that chain may normalise otherwise than training does
};

// `chain` is empty for the first that was evaluated.
CutGraph cut_for_evaluation(Document document, const Value& stored, const std::string& chain);

enum class InputSizes : std::uint8_t { any, one };

// That chain reads `inputs` in place of its data. For a run without one, a chain is made from what the trainer got.
CutGraph cut_for_prediction(Document document, const Value& stored, const std::string& chain,
                            const std::vector<std::string>& inputs, InputSizes sizes = InputSizes::any);

}  // namespace flowrun::runtime
