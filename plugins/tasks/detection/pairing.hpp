// What a detector has made of each object of an image, and what it has made up.
#pragma once

#include "plugins/tasks/detection/average_precision.hpp"

namespace flowrun::tasks {

// A detection with a lower score is left out of predictions, pictures and the confusion matrix.
inline constexpr float plausible_score = 0.3F;

struct LabelPair {
  std::int64_t truth;       // Confusion::background for a detection of nothing, or a second one of an object
  std::int64_t prediction;  // likewise for a missed object
};

// A plausible detection is right as for `map50`. A wrong one takes the object of another class that it overlaps most,
// if their IoU is at least 0.5 and no other detection has it.
std::vector<LabelPair> pair_labels(std::span<const Truth> truths, std::vector<Detection> detections);

}  // namespace flowrun::tasks
