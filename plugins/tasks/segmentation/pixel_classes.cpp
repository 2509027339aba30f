#include "plugins/tasks/segmentation/pixel_classes.hpp"

#include <limits>
#include <vector>

namespace flowrun::tasks {

PixelClasses::PixelClasses(const Tensor& logits)
    : logits_(logits.values<const float>()), best_(int(logits.shape[1]), int(logits.shape[2]), undecided) {
  const std::size_t pixels = best_.total();
  std::vector<float> highest(pixels, -INFINITY);
  std::int16_t* const best = best_[0];
  for (std::int64_t label = 0; label < logits.shape[0]; ++label) {
    const std::span<const float> plane = logits_.subspan(std::size_t(label) * pixels, pixels);
    for (std::size_t i = 0; i < pixels; ++i) {
      const bool wins = plane[i] > highest[i];
      highest[i] = wins ? plane[i] : highest[i];
      best[i] = wins ? std::int16_t(label) : best[i];
    }
  }
}

cv::Mat_<std::int16_t> PixelClasses::in_original(Size size, const Affine& to_batch) const {
  if (image_.empty() && to_batch == Affine{} && size == Size{best_.cols, best_.rows}) return best_;
  cv::Mat_<std::int16_t> classes(size.height, size.width);
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x < size.width; ++x) classes(y, x) = at(to_batch({x + 0.5, y + 0.5}));
  }
  return classes;
}

std::int16_t PixelClasses::at(Point point) const {
  const bool is_seen = point.x >= 0 && point.x < best_.cols && point.y >= 0 && point.y < best_.rows;
  if (!is_seen || (!image_.empty() && image_(int(point.y), int(point.x)) == 0)) return unseen;
  const double x = std::max(point.x - 0.5, 0.0);
  const double y = std::max(point.y - 0.5, 0.0);
  const int left = int(x);
  const int top = int(y);
  const int right = std::min(left + 1, best_.cols - 1);
  const int bottom = std::min(top + 1, best_.rows - 1);
  // A class that wins at all four neighbours wins between them, so only borders cost time for each class.
  const std::int16_t first = best_(top, left);
  if (best_(top, right) == first && best_(bottom, left) == first && best_(bottom, right) == first) return first;

  std::int16_t best = undecided;
  double highest = -std::numeric_limits<double>::infinity();
  const std::size_t pixels = best_.total();
  for (std::size_t label = 0; label * pixels < logits_.size(); ++label) {
    const auto along = [&](int row) {
      const float* const values = &logits_[label * pixels + std::size_t(row) * std::size_t(best_.cols)];
      return values[left] * (1 - (x - left)) + values[right] * (x - left);
    };
    if (const double logit = along(top) * (1 - (y - top)) + along(bottom) * (y - top); logit > highest) {
      highest = logit;
      best = std::int16_t(label);
    }
  }
  return best;
}

}  // namespace flowrun::tasks
