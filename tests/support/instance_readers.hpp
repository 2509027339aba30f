// For the tests of what reads masks and keypoints.
#pragma once

#include "formats/json.hpp"
#include "formats/text.hpp"
#include "tests/support/box_readers.hpp"
#include "tests/support/proposals.hpp"

namespace flowrun::test {

inline cv::Mat mask_of(const Sample& sample, std::int64_t row) {
  const Tensor mask = sample.read("masks").row(row);
  return cv::Mat(int(mask.shape[0]), int(mask.shape[1]), CV_8UC1, mask.data).clone();
}

// "x0 y0 x1 y1: pixels" of each.
inline Names masks_in(const Sample& sample) {
  Names result;
  for (std::int64_t row = 0; row < sample.read("masks").shape[0]; ++row) {
    const cv::Mat mask = mask_of(sample, row);
    const cv::Rect box = cv::boundingRect(mask);
    result.push_back(formatted("{} {} {} {}: {:g}", box.x, box.y, box.br().x, box.br().y, cv::sum(mask)[0]));
  }
  return result;
}

// "x y visibility, ..." of each object.
inline Names keypoints_in(const Sample& sample) {
  const Field field = sample.read("keypoints");
  Names result;
  for (std::int64_t row = 0; row < field.shape[0]; ++row) {
    const std::span<const float> numbers = field.row(row).values<const float>();
    Names points;
    for (std::size_t i = 0; i < numbers.size(); i += 3) {
      points.push_back(formatted("{:g} {:g} {:g}", numbers[i], numbers[i + 1], numbers[i + 2]));
    }
    result.push_back(join(points));
  }
  return result;
}

// As JSON.
inline std::string about_keypoints(const Harness& reader, const char* key) {
  return to_json(reader.stream()["fields"]["keypoints"][key]);
}

}  // namespace flowrun::test
