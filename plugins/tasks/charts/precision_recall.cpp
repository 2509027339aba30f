#include "plugins/tasks/charts/precision_recall.hpp"

#include <algorithm>
#include <cmath>

namespace flowrun::tasks {
namespace {

// The scores of the right answers that get a point, the highest first.
std::vector<float> thresholds_of(std::span<const ClassOutcomes> classes, std::int64_t objects) {
  constexpr std::int64_t levels = 50;
  std::vector<float> scores;
  for (const ClassOutcomes& own : classes) {
    for (const auto& [score, right] : own.outcomes) {
      if (right && std::isfinite(score)) scores.push_back(score);
    }
  }
  std::ranges::sort(scores, std::greater{});
  std::vector<float> thresholds;
  for (std::int64_t found = 1; found <= std::ssize(scores); ++found) {
    const float score = scores[std::size_t(found - 1)];
    const bool is_due =
        found == 1 || found == std::ssize(scores) || levels * found / objects > levels * (found - 1) / objects;
    if (is_due && (thresholds.empty() || score < thresholds.back())) thresholds.push_back(score);
  }
  return thresholds;
}

// The wrong answers, which are most, are only counted between the thresholds and never sorted.
contract::Curve curve_of(const std::string& name, std::span<const ClassOutcomes> classes) {
  std::int64_t objects = 0;
  for (const ClassOutcomes& own : classes) objects += own.objects;
  const std::vector<float> thresholds = thresholds_of(classes, objects);
  struct Band {
    double answers = 0;
    double right = 0;
  };
  std::vector<Band> bands(thresholds.size() + 1);
  for (const ClassOutcomes& own : classes) {
    for (const auto& [score, right] : own.outcomes) {
      Band& band = bands[std::size_t(std::ranges::lower_bound(thresholds, score, std::greater{}) - thresholds.begin())];
      band.answers += 1;
      band.right += right ? 1 : 0;
    }
  }
  const auto rounded = [](double value) { return std::round(1e4 * value) / 1e4; };
  contract::Curve curve{.name = name};
  Band above;
  for (std::size_t i = 0; i < thresholds.size(); ++i) {
    above = {above.answers + bands[i].answers, above.right + bands[i].right};
    curve.x.push_back(rounded(above.right / double(objects)));
    curve.y.push_back(rounded(above.right / above.answers));
    curve.at.push_back(rounded(thresholds[i]));
  }
  return curve;
}

}  // namespace

contract::Plot precision_recall(std::span<const ClassOutcomes> classes, const std::vector<std::string>& names,
                                std::vector<std::int64_t> preferred) {
  constexpr std::size_t most_classes = 7;
  contract::Plot plot{
      .title = "precision and recall", .x_title = "recall", .y_title = "precision", .parameter = "score"};
  std::erase_if(preferred, [&](std::int64_t label) { return classes[std::size_t(label)].objects == 0; });
  if (preferred.size() > most_classes) {
    preferred.resize(most_classes);
    plot.note = "All classes together, and the ones that fare worst.";
  }
  std::ranges::sort(preferred);
  if (classes.size() > 1) plot.curves.push_back(curve_of("(all classes)", classes));
  for (const std::int64_t label : preferred) {
    plot.curves.push_back(curve_of(names.at(std::size_t(label)), classes.subspan(std::size_t(label), 1)));
  }
  return plot;
}

}  // namespace flowrun::tasks
