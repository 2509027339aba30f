// What an object has besides its box and its class.
#pragma once

#include <cmath>
#include <span>
#include <string_view>
#include <vector>

#include "plugins/read/outline.hpp"

namespace flowrun::read {

struct ObjectDetails {
  Outline outline;
  std::vector<Keypoint> keypoints;  // none if all are absent
  Size picture_size;                // of a mask that the file gives as pixels for the whole image, and otherwise zero
  std::string_view fault;           // what is wrong with the mask that the file gives

  static constexpr std::string_view faulty_polygon =
      "its polygon has under three corners, or one that is no pair of numbers";

  bool operator==(const ObjectDetails& other) const {
    return outline.bytes() == other.outline.bytes() && keypoints == other.keypoints;
  }
};

// `stride` is 3 for x, y and a visibility. It is 2 for x and y alone, where (0, 0) or a negative pair is absent. One
// that is no number stays so.
inline std::vector<Keypoint> keypoints_from(std::span<const double> numbers, std::size_t stride) {
  std::vector<Keypoint> keypoints(numbers.size() / stride);
  for (std::size_t i = 0; i < keypoints.size(); ++i) {
    const double x = numbers[stride * i];
    const double y = numbers[stride * i + 1];
    const double visibility = stride == 3 ? numbers[3 * i + 2] : x <= 0 && y <= 0 ? 0 : 2;
    if (visibility <= 0) continue;
    const bool is_sound = std::abs(x) <= 1e9 && std::abs(y) <= 1e9 && !std::isnan(visibility);
    keypoints[i] = is_sound ? Keypoint{float(x), float(y), visibility > 1 ? 2.0F : 1.0F} : Keypoint{NAN, NAN, NAN};
  }
  return keypoints;
}

}  // namespace flowrun::read
