#include "plugins/tasks/detection/pairing.hpp"

#include <algorithm>

#include "plugins/tasks/charts/confusion.hpp"

namespace flowrun::tasks {

std::vector<LabelPair> pair_labels(std::span<const Truth> truths, std::vector<Detection> detections) {
  std::erase_if(detections, [](const Detection& detection) { return detection.score < plausible_score; });
  auto [judged, found] = match_voc(truths, std::move(detections));
  std::vector<LabelPair> pairs;
  for (const auto& [detection, right] : judged) {
    std::optional<std::size_t> mistaken;
    double best = 0;
    for (std::size_t i = 0; i < truths.size() && !right; ++i) {
      if (found[i] || !truths[i].is_owed() || truths[i].label == detection.label) continue;
      if (const double overlap = truths[i].overlap(detection.box); overlap >= 0.5 && overlap > best) {
        best = overlap;
        mistaken = i;
      }
    }
    if (mistaken) {
      found[*mistaken] = true;
      pairs.push_back({truths[*mistaken].label, detection.label});
    } else {
      pairs.push_back({right ? detection.label : Confusion::background, detection.label});
    }
  }
  for (std::size_t i = 0; i < truths.size(); ++i) {
    if (!found[i] && truths[i].is_owed()) pairs.push_back({truths[i].label, Confusion::background});
  }
  return pairs;
}

}  // namespace flowrun::tasks
