#include "plugins/tasks/instances/instance_scores.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "plugins/tasks/detection/pairing.hpp"
#include "plugins/tasks/instances/instance_outputs.hpp"

namespace flowrun::tasks {
namespace {

Compare comparing_masks(const Sample& batch, std::int64_t row, ScoredImage& image) {
  std::optional<OriginalMasks> original = OriginalMasks::of(batch, row);
  if (!original || original->planes.size() != image.truths.size()) {
    throw Refusal("a sample lacks a mask for each of its boxes\n  give the reader `masks = true`");
  }
  std::vector<double> areas;
  for (std::size_t i = 0; i < image.truths.size(); ++i) {
    double& area = areas.emplace_back();
    for (const OriginalMasks::Run& run : original->planes[i]) area += run.value * run.length;
    image.truths[i].area = image.truths[i].area.value_or(area);
  }
  return [&batch, row, &image, areas, masks = std::move(*original)](const Detection& detection) {
    const PastedMask mask = detected_mask(batch, row, detection.row, masks.header.to_original, masks.header.size);
    Comparison comparison{double(mask.area()), std::vector<double>(areas.size())};
    for (std::size_t i = 0; i < areas.size(); ++i) {
      const Truth& truth = image.truths[i];
      const double shared = truth.label == detection.label ? double(mask.shared_with(masks.planes[i])) : 0;
      if (shared > 0) comparison.overlaps[i] = shared / (comparison.area + (truth.crowd ? 0 : areas[i] - shared));
    }
    return comparison;
  };
}

bool is_labelled(const Keypoint& keypoint) { return keypoint.visibility > 0; }

// COCO's object keypoint similarity. For an object without keypoints, a distance is that to its box and as much again
// on each side.
double keypoint_similarity(std::span<const ScoredPoint> found, std::span<const Keypoint> wanted, const Truth& truth,
                           const Affine& back, std::span<const double> sigmas) {
  const bool has_any = std::ranges::any_of(wanted, is_labelled);
  const double area = truth.area.value_or(exact_area(truth.box)) + std::numeric_limits<double>::epsilon();
  const auto nearest = [](double at, double first, double last) {
    return std::min(std::max(at, 2 * first - last), 2 * last - first);
  };
  double sum = 0;
  int count = 0;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (has_any && !is_labelled(wanted[i])) continue;
    const auto [x, y] = found[i].place;
    const Point aim = has_any ? back({wanted[i].x, wanted[i].y})
                              : Point{nearest(x, truth.box.x0, truth.box.x1), nearest(y, truth.box.y0, truth.box.y1)};
    const double squared = (x - aim.x) * (x - aim.x) + (y - aim.y) * (y - aim.y);
    sum += std::exp(-squared / (8 * sigmas[i] * sigmas[i] * area));
    ++count;
  }
  return std::isnan(sum) ? 0 : sum / count;
}

// Of the box around them.
double extent_of(std::span<const ScoredPoint> points) {
  const auto [left, right] = std::ranges::minmax(points, {}, [](const ScoredPoint& point) { return point.place.x; });
  const auto [top, bottom] = std::ranges::minmax(points, {}, [](const ScoredPoint& point) { return point.place.y; });
  const double area = (right.place.x - left.place.x) * (bottom.place.y - top.place.y);
  return std::isfinite(area) ? area : 0;
}

Compare comparing_keypoints(const Sample& batch, std::int64_t row, ScoredImage& image, std::span<const double> sigmas) {
  const Tensor all = batch.read("keypoints").row(row);
  if (all.shape.rank() != 3 || all.shape[0] < std::ssize(image.truths) || all.shape[1] != std::ssize(sigmas)) {
    throw Refusal(
        formatted("a sample's \"keypoints\" are {}, and the model has {} for each box\n  validate on data "
                  "with the keypoints of the training",
                  all.shape.text(), sigmas.size()));
  }
  std::vector<std::span<const Keypoint>> wanted;
  for (Truth& truth : image.truths) {
    wanted.emplace_back(static_cast<const Keypoint*>(all.row(std::ssize(wanted)).data), sigmas.size());
    truth.difficult = truth.difficult || std::ranges::none_of(wanted.back(), is_labelled);
  }
  return [&batch, row, &image, sigmas, wanted](const Detection& detection) {
    const std::vector<ScoredPoint> found = detected_keypoints(batch, row, detection.row, image.back, sigmas.size());
    Comparison comparison{extent_of(found), std::vector<double>(wanted.size())};
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (image.truths[i].label != detection.label) continue;
      comparison.overlaps[i] = keypoint_similarity(found, wanted[i], image.truths[i], image.back, sigmas);
    }
    return comparison;
  };
}

}  // namespace

InstanceScores::InstanceScores(std::size_t classes, std::vector<double> sigmas)
    : classes_(classes), sigmas_(std::move(sigmas)), precision_(classes, is_of_masks() ? 100 : 20) {}

std::vector<std::string> InstanceScores::names() const {
  if (!is_of_masks()) {
    return {"keypoint_ap", "keypoint_ap50", "keypoint_ap75", "keypoint_ap_medium", "keypoint_ap_large",
            "keypoint_ar", "keypoint_ar50", "keypoint_ar75", "keypoint_ar_medium", "keypoint_ar_large"};
  }
  std::vector<std::string> all(CocoPrecision::names.begin(), CocoPrecision::names.end());
  for (std::string& name : all) name = "mask" + name.substr(name.find('_'));
  return all;
}

Compare InstanceScores::comparing(const Sample& batch, std::int64_t row, ScoredImage& image) const {
  return is_of_masks() ? comparing_masks(batch, row, image) : comparing_keypoints(batch, row, image, sigmas_);
}

void InstanceScores::add(const Sample& batch) {
  for (std::int64_t row = 0; ScoredImage& image : scored_images_of(batch, classes_)) {
    const Compare compare = comparing(batch, row++, image);
    precision_.add_image(image.truths, image.detections, image.id, compare);
  }
}

Value InstanceScores::finish() {
  const CocoPrecision::Result twelve = precision_.result();
  std::vector<std::optional<double>> figures(twelve.begin(), twelve.end());
  if (!is_of_masks()) {
    const auto [ap, ap50, ap75, ap_small, ap_medium, ap_large, ar1, ar10, ar, ar_small, ar_medium, ar_large] = twelve;
    figures = {ap,        ap50,    ap75, ap_medium, ap_large, ar, precision_.recall_at(0), precision_.recall_at(5),
               ar_medium, ar_large};
  }
  Value metrics = Value::table();
  for (std::size_t i = 0; const std::string& name : names()) metrics.entry(name) = to_value(figures.at(i++));
  *this = InstanceScores(classes_, sigmas_);
  return metrics;
}

std::vector<double> InstanceScores::shortfalls(const Sample& batch) const {
  std::vector<double> sums;
  for (ScoredImage& image : scored_images_of(batch, classes_)) {
    const Compare compare = comparing(batch, std::ssize(sums), image);
    std::vector<double> best(image.truths.size());
    for (const Detection& detection : image.detections) {
      if (detection.score < plausible_score) continue;
      std::ranges::transform(best, compare(detection).overlaps, best.begin(), std::ranges::max);
    }
    double& sum = sums.emplace_back();
    for (std::size_t i = 0; i < best.size(); ++i) sum += image.truths[i].is_owed() ? 1 - best[i] : 0;
  }
  return sums;
}

}  // namespace flowrun::tasks
