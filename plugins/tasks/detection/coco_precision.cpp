#include "plugins/tasks/detection/coco_precision.hpp"

#include <algorithm>
#include <map>

namespace flowrun::tasks {
namespace {

// Both ends count, so an object of 32 by 32 pixels is small and medium.
bool has_size(double area, std::size_t size) {
  constexpr std::array<std::pair<double, double>, 4> bounds{
      {{0, 1e10}, {0, 32 * 32}, {32 * 32, 96 * 96}, {96 * 96, 1e10}}};
  return bounds.at(size).first <= area && area <= bounds.at(size).second;
}

bool is_owed(const Truth& truth, std::size_t size) {
  return truth.is_owed() && has_size(truth.area.value_or(exact_area(truth.box)), size);
}

// As NumPy rounds them, since whole pixels often give an IoU right on one.
double threshold_of(std::size_t level) { return level == 9 ? 0.95 : 0.5 + double(level) * ((0.95 - 0.5) / 9); }

}  // namespace

void CocoPrecision::add_image(std::span<const Truth> truths, std::vector<Detection> detections, std::int64_t image_id) {
  add_image(truths, std::move(detections), image_id, [&](const Detection& detection) {
    Comparison comparison{exact_area(detection.box), std::vector<double>(truths.size())};
    for (std::size_t i = 0; i < truths.size(); ++i) {
      if (truths[i].label == detection.label) comparison.overlaps[i] = truths[i].overlap(detection.box);
    }
    return comparison;
  });
}

void CocoPrecision::add_image(std::span<const Truth> truths, std::vector<Detection> detections, std::int64_t image_id,
                              const Compare& compare) {
  for (const Truth& truth : truths) {
    Tally& tally = classes_.at(std::size_t(truth.label));
    for (std::size_t size = 0; size < sizes; ++size) tally.objects[size] += is_owed(truth, size) ? 1 : 0;
  }
  std::ranges::stable_sort(detections, std::greater{}, &Detection::score);
  std::vector<std::array<Levels, sizes>> taken(truths.size());
  std::map<std::int64_t, std::uint32_t> counts;  // by class
  for (const Detection& detection : detections) {
    const std::uint32_t rank = counts[detection.label]++;
    if (rank >= most_per_class_) continue;
    Outcome outcome{detection.score, rank, image_id, {}, {}};
    match(truths, detection.label, compare(detection), taken, outcome);
    classes_.at(std::size_t(detection.label)).outcomes.push_back(outcome);
  }
}

void CocoPrecision::match(std::span<const Truth> truths, std::int64_t label, const Comparison& comparison,
                          std::span<std::array<Levels, sizes>> taken, Outcome& outcome) {
  std::vector<std::pair<std::size_t, double>> near;  // truths, with their overlaps
  for (std::size_t i = 0; i < truths.size(); ++i) {
    const double overlap = comparison.overlaps.at(i);
    if (truths[i].label == label && overlap >= threshold_of(0)) near.emplace_back(i, overlap);
  }
  for (std::size_t size = 0; size < sizes; ++size) {
    for (std::size_t level = 0; level < levels; ++level) {
      // An object that is owed goes before any other, then the larger overlap, then the later object.
      std::optional<std::size_t> found;
      std::pair best{false, 0.0};
      for (const auto& [i, overlap] : near) {
        const std::pair merit{is_owed(truths[i], size), overlap};
        if (overlap < threshold_of(level) || taken[i][size][level] || merit < best) continue;
        found = i;
        best = merit;
      }
      if (found && !truths[*found].crowd) taken[*found][size].set(level);
      outcome.right[size][level] = best.first;
      outcome.ignored[size][level] = found ? !best.first : !has_size(comparison.area, size);
    }
  }
}

double CocoPrecision::precision_at(std::size_t level, std::size_t size, const Tally& sorted) {
  // Entry k is the best precision with k + 1 or more objects found.
  std::vector<double> precisions;
  double counted = 0;
  for (const Outcome& outcome : sorted.outcomes) {
    counted += outcome.ignored[size][level] ? 0 : 1;
    if (outcome.right[size][level]) precisions.push_back(double(precisions.size() + 1) / counted);
  }
  for (std::size_t k = precisions.size(); k-- > 1;) precisions[k - 1] = std::max(precisions[k - 1], precisions[k]);
  double sum = 0;
  std::size_t k = 0;
  for (int hundredths = 0; hundredths <= 100; ++hundredths) {
    while (k < precisions.size() && double(k + 1) / double(sorted.objects[size]) < hundredths * 0.01) ++k;
    if (k < precisions.size()) sum += precisions[k];
  }
  return sum / 101;
}

double CocoPrecision::recall(std::size_t size, std::uint32_t most_detections, const Tally& tally) {
  std::size_t found = 0;
  for (const Outcome& outcome : tally.outcomes) {
    found += outcome.rank < most_detections ? outcome.right[size].count() : 0;
  }
  return double(found) / levels / double(tally.objects[size]);
}

std::optional<double> CocoPrecision::recall_at(std::size_t level) const {
  double sum = 0;
  int count = 0;
  for (const Tally& tally : classes_) {
    if (tally.objects[0] == 0) continue;
    const auto found = std::ranges::count_if(tally.outcomes, [&](const Outcome& one) { return one.right[0][level]; });
    sum += double(found) / double(tally.objects[0]);
    ++count;
  }
  return count > 0 ? std::optional(sum / count) : std::nullopt;
}

CocoPrecision::Result CocoPrecision::result() const {
  std::array<std::pair<double, int>, names.size()> sums{};  // with the number of their classes
  const auto add = [&](std::string_view name, double value) {
    auto& [sum, count] = sums.at(std::size_t(std::ranges::find(names, name) - names.begin()));
    sum += value;
    ++count;
  };
  constexpr std::array<std::pair<const char*, const char*>, sizes> by_size{{{"coco_ap", "coco_ar100"},
                                                                            {"coco_ap_small", "coco_ar_small"},
                                                                            {"coco_ap_medium", "coco_ar_medium"},
                                                                            {"coco_ap_large", "coco_ar_large"}}};
  for (Tally tally : classes_) {
    std::ranges::stable_sort(tally.outcomes, {},
                             [](const Outcome& one) { return std::pair(-one.score, one.image_id); });
    for (std::size_t size = 0; size < sizes; ++size) {
      if (tally.objects[size] == 0) continue;
      for (std::size_t level = 0; level < levels; ++level) add(by_size[size].first, precision_at(level, size, tally));
      add(by_size[size].second, recall(size, most_per_class_, tally));
    }
    if (tally.objects[0] == 0) continue;
    add("coco_ap50", precision_at(0, 0, tally));
    add("coco_ap75", precision_at(5, 0, tally));
    add("coco_ar1", recall(0, 1, tally));
    add("coco_ar10", recall(0, 10, tally));
  }
  Result result;
  for (std::size_t i = 0; i < sums.size(); ++i) {
    if (sums[i].second > 0) result[i] = sums[i].first / sums[i].second;
  }
  return result;
}

}  // namespace flowrun::tasks
