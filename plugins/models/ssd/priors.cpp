#include "plugins/models/ssd/priors.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace flowrun::models {
namespace {

Box around(Point center, double width, double height) {
  return {float(center.x - width / 2), float(center.y - height / 2), float(center.x + width / 2),
          float(center.y + height / 2)};
}

}  // namespace

std::vector<Box> make_priors(std::span<const PriorMap> maps) {
  std::vector<Box> priors;
  for (const PriorMap& map : maps) {
    const double between = std::sqrt(map.size * map.next_size);
    for (int row = 0; row < map.cells.height; ++row) {
      for (int column = 0; column < map.cells.width; ++column) {
        const Point center{(column + 0.5) * map.step.x, (row + 0.5) * map.step.y};
        priors.push_back(around(center, map.size, map.size));
        priors.push_back(around(center, between, between));
        for (const double aspect : map.aspects) {
          priors.push_back(around(center, map.size * std::sqrt(aspect), map.size / std::sqrt(aspect)));
          priors.push_back(around(center, map.size / std::sqrt(aspect), map.size * std::sqrt(aspect)));
        }
      }
    }
  }
  return priors;
}

std::vector<std::int32_t> match_priors(std::span<const Box> priors, std::span<const Box> boxes) {
  constexpr float claimed = 2;  // above any IoU, so that no other box takes the prior over
  std::vector<std::int32_t> matches(priors.size(), -1);
  std::vector<float> best(priors.size(), std::nextafter(0.5F, 0.0F));
  for (std::size_t object = 0; object < boxes.size(); ++object) {
    float own_best = 0;
    std::size_t own = 0;
    for (std::size_t prior = 0; prior < priors.size(); ++prior) {
      const float overlap = iou(boxes[object], priors[prior]);
      if (overlap > own_best && best[prior] != claimed) {
        own_best = overlap;
        own = prior;
      }
      if (overlap > best[prior]) {
        best[prior] = overlap;
        matches[prior] = std::int32_t(object);
      }
    }
    if (own_best == 0) continue;
    best[own] = claimed;
    matches[own] = std::int32_t(object);
  }
  return matches;
}

std::vector<std::int32_t> hard_negatives(std::span<const float> background_loss,
                                         std::span<const std::int32_t> matches) {
  // A NaN would break the ordering. As the hardest of all, it reaches the loss, where it is noticed.
  std::vector<std::pair<float, std::int32_t>> candidates;
  for (std::size_t prior = 0; prior < matches.size(); ++prior) {
    const float loss =
        std::isnan(background_loss[prior]) ? std::numeric_limits<float>::infinity() : background_loss[prior];
    if (matches[prior] < 0) candidates.emplace_back(-loss, std::int32_t(prior));
  }
  const std::size_t count = std::min(candidates.size(), 3 * (matches.size() - candidates.size()));
  std::ranges::nth_element(candidates, candidates.begin() + std::ptrdiff_t(count));
  std::vector<std::int32_t> chosen(count);
  for (std::size_t i = 0; i < count; ++i) chosen[i] = candidates[i].second;
  std::ranges::sort(chosen);
  return chosen;
}

Offsets encode(const Box& box, const Box& prior) {
  return {float((box.center().x - prior.center().x) / prior.width() / center_variance),
          float((box.center().y - prior.center().y) / prior.height() / center_variance),
          float(std::log(box.width() / prior.width()) / size_variance),
          float(std::log(box.height() / prior.height()) / size_variance)};
}

Box decode(const Offsets& offsets, const Box& prior) {
  const auto stretch = [](float offset) { return std::exp(std::min(offset * size_variance, most_log_stretch)); };
  return around({prior.center().x + offsets[0] * center_variance * prior.width(),
                 prior.center().y + offsets[1] * center_variance * prior.height()},
                prior.width() * stretch(offsets[2]), prior.height() * stretch(offsets[3]));
}

}  // namespace flowrun::models
