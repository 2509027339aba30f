// A batch
#pragma once

#include <flowrun/contract.hpp>

namespace flowrun::contract {

// An evaluator adds these up over a pass, and divides the sum by the count.
struct Figure {
  double sum = 0;    // The sum over the slice.
  double count = 0;  // The number of its terms.

  FLOWRUN_MEMBERS(sum, count)
};

// These are the attributes of one replica's slice of a batch.
struct Batch {
  std::vector<std::string> keys;    // The key of each sample.
  std::vector<std::int64_t> parts;  // The rows of each part, if the trainer has set `accumulate`.
  // The rows of each group, if the trainer has set `group`. A group is smaller where samples were skipped.
  std::vector<std::int64_t> groups;
  bool no_update = false;  // True if no replica that shares its gradients has a sample, so no weight may change.
  bool norms = false;      // True if the step's result is to have `layers`.
  bool trace = false;      // True if `train` is to add the fields that `flowrun parity` compares.
  // For an evaluator of boxes, each sample's map back to the decoded image, as the six numbers of a `warp`.
  std::vector<std::array<double, 6>> to_original;
  // With those, the decoded image's width and height if the sample shows padding around it, and otherwise two zeros.
  std::vector<std::array<int, 2>> unpadded_sizes;

  // A trainer's `evaluate` adds:
  std::optional<double> loss_sum;    // The sum of the slice's losses.
  std::optional<double> loss_count;  // The number of its terms.
  ByName<Figure> figures;            // The model's other figures.

  FLOWRUN_MEMBERS(keys, parts, groups, no_update, norms, trace, to_original, unpadded_sizes, loss_sum, loss_count,
                  figures)
};

// Without copying the keys.
inline std::int64_t sample_count(const Value& attributes) { return std::int64_t(attributes[&Batch::keys].size()); }

// The float32 fields of a `trace` are LAYER_PREFIX ROW/NAME, from the slice's row ROW on, and GRADIENT_PREFIX NAME.
inline constexpr std::string_view trace_layer_prefix = "trace/layer/";
inline constexpr std::string_view trace_gradient_prefix = "trace/gradient/";

}  // namespace flowrun::contract
