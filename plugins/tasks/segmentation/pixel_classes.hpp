// The class that a model's logits give each pixel, in the batch or in the original image.
#pragma once

#include <flowrun/geometry.hpp>
#include <flowrun/tensor.hpp>
#include <opencv2/core.hpp>

namespace flowrun::tasks {

// The first of equal logits wins, and NaN never does.
class PixelClasses {
 public:
  static constexpr std::int16_t undecided = -1;  // no logit is above minus infinity
  static constexpr std::int16_t unseen = -2;     // the pixel's centre lies outside the model's input

  // `logits` is float32 [classes, H, W], and must outlive this.
  explicit PixelClasses(const Tensor& logits);

  const cv::Mat_<std::int16_t>& in_batch() const { return best_; }

  // Where `image` is 0, the input is padding. `in_original` gives `unseen` for what a crop has removed from there.
  void keep_to(const cv::Mat_<std::uint8_t>& image) { image_ = image; }

  // By the logits that bilinear interpolation gives at each pixel's centre.
  cv::Mat_<std::int16_t> in_original(Size size, const Affine& to_batch) const;

 private:
  std::int16_t at(Point point) const;

  std::span<const float> logits_;
  cv::Mat_<std::int16_t> best_;
  cv::Mat_<std::uint8_t> image_;  // empty if all of the input is
};

}  // namespace flowrun::tasks
