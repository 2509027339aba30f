// A YOLO label file: on each line a class's number, and a box's centre, width and height, or a polygon's corners.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

namespace flowrun::read {

// What follows a line's first four numbers.
enum class YoloForm : std::uint8_t {
  box,
  scored,        // a sixth number from 0 to 1
  sixth_number,  // any other, such as an angle
  polygon,
  perhaps_keypoints,  // taken for a polygon, though it would also make a box with points inside
  likely_keypoints,   // likewise, and an odd polygon
};

struct YoloObject {
  std::int64_t line = 0;
  std::int64_t number = 0;
  std::array<double, 4> corners{};
  YoloForm form = YoloForm::box;
  std::vector<double> numbers;  // after the class
};

// Keypoints or a score may follow a box. Throws Unreadable for a line that does not start with a class's number.
std::vector<YoloObject> parse_yolo_labels(std::string_view text, bool has_keypoints);

// By its first line, as against a list of images or of classes. An empty file does.
bool holds_yolo_labels(const std::filesystem::path& file);

}  // namespace flowrun::read
