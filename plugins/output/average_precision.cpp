#include "plugins/output/average_precision.hpp"

#include <algorithm>

namespace flowrun::output {

void AveragePrecision::add_image(std::span<const Truth> truths, std::vector<Detection> detections) {
  for (const Truth& truth : truths) classes_.at(std::size_t(truth.label)).objects += truth.difficult ? 0 : 1;
  std::ranges::stable_sort(detections, std::greater{}, &Detection::score);
  std::vector<bool> found(truths.size());
  for (const Detection& detection : detections) {
    // The best overlap counts even if that object is taken already: a second detection of it is wrong.
    float best = 0;
    std::size_t match = 0;
    for (std::size_t i = 0; i < truths.size(); ++i) {
      if (const float overlap = truths[i].label == detection.label ? iou(truths[i].box, detection.box) : 0;
          overlap > best) {
        best = overlap;
        match = i;
      }
    }
    const bool matches = best >= 0.5F;
    if (matches && truths[match].difficult) continue;
    classes_.at(std::size_t(detection.label)).outcomes.push_back({detection.score, matches && !found[match]});
    if (matches) found[match] = true;
  }
}

std::optional<AveragePrecision::Result> AveragePrecision::of_class(std::size_t label) const {
  auto [objects, outcomes] = classes_.at(label);
  if (objects == 0) return std::nullopt;
  std::ranges::stable_sort(outcomes, std::greater{}, &Outcome::score);
  // Entry k is the best precision with k + 1 or more objects found.
  std::vector<double> precisions;
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    if (outcomes[i].right) precisions.push_back(double(precisions.size() + 1) / double(i + 1));
  }
  for (std::size_t k = precisions.size(); k-- > 1;) precisions[k - 1] = std::max(precisions[k - 1], precisions[k]);

  Result result;
  for (const double precision : precisions) result.all_point += precision;
  result.all_point /= double(objects);
  for (std::int64_t tenths = 0; tenths <= 10; ++tenths) {
    const auto needed = std::size_t(std::max<std::int64_t>(1, (tenths * objects + 9) / 10));
    if (needed <= precisions.size()) result.eleven_point += precisions[needed - 1];
  }
  result.eleven_point /= 11;
  return result;
}

}  // namespace flowrun::output
