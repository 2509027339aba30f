// A detection's mask, enlarged from the few cells in its box to the pixels of a picture.
#pragma once

#include <flowrun/original_masks.hpp>
#include <opencv2/core.hpp>
#include <string>

namespace flowrun::tasks {

struct PastedMask {
  Size picture;
  cv::Rect place;  // within the picture
  cv::Mat pixels;  // of that place, and not 0 where the object is

  // `cells` are float32 probabilities, [h, w], that fill `box`. `map` leads from the box's coordinates to the
  // picture's.
  static PastedMask of(const Tensor& cells, const Box& box, const Affine& map, Size picture);

  std::int64_t area() const { return place.empty() ? 0 : cv::countNonZero(pixels); }

  // The pixels that it has in common with another mask of its picture.
  std::int64_t shared_with(std::span<const OriginalMasks::Run> runs) const;

  // The `counts` of COCO's compressed run-length encoding.
  std::string coco_counts() const;
};

}  // namespace flowrun::tasks
