#include "plugins/tasks/detection/average_precision.hpp"

#include <algorithm>

namespace flowrun::tasks {

double exact_area(const Box& box) {
  return std::max(0.0, double(box.x1) - box.x0) * std::max(0.0, double(box.y1) - box.y0);
}

double Truth::overlap(const Box& detection) const {
  const double shared = exact_area(intersection(box, detection));
  return shared > 0 ? shared / (crowd ? exact_area(detection) : exact_area(box) + exact_area(detection) - shared) : 0;
}

VocMatches match_voc(std::span<const Truth> truths, std::vector<Detection> detections) {
  std::ranges::stable_sort(detections, std::greater{}, &Detection::score);
  std::vector<std::pair<Detection, bool>> judged;
  std::vector<bool> found(truths.size());
  for (const Detection& detection : detections) {
    // The best overlap counts even if that object is taken already: a second detection of it is wrong.
    double best = 0;
    std::size_t match = 0;
    bool in_crowd = false;
    for (std::size_t i = 0; i < truths.size(); ++i) {
      const double overlap = truths[i].label == detection.label ? truths[i].overlap(detection.box) : 0;
      if (truths[i].crowd) {
        in_crowd = in_crowd || overlap >= 0.5;
      } else if (overlap > best) {
        best = overlap;
        match = i;
      }
    }
    const bool matches = best >= 0.5;
    if (matches && truths[match].difficult) continue;
    const bool right = matches && !found[match];
    if (right || !in_crowd) judged.emplace_back(detection, right);
    if (matches) found[match] = true;
  }
  return {std::move(judged), std::move(found)};
}

void AveragePrecision::add_image(std::span<const Truth> truths, std::vector<Detection> detections) {
  for (const Truth& truth : truths) classes_.at(std::size_t(truth.label)).objects += truth.is_owed() ? 1 : 0;
  const VocMatches matches = match_voc(truths, std::move(detections));
  for (const auto& [detection, right] : matches.judged) {
    classes_.at(std::size_t(detection.label)).outcomes.push_back({detection.score, right});
  }
}

std::optional<AveragePrecision::Result> AveragePrecision::of_class(std::size_t label) const {
  auto [objects, outcomes] = classes_.at(label);
  if (objects == 0) return std::nullopt;
  std::ranges::stable_sort(outcomes, std::greater{}, &ClassOutcomes::Outcome::score);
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

}  // namespace flowrun::tasks
