// What one of labelme's JSON files says, still unchecked.
#pragma once

#include <cstdint>
#include <flowrun/geometry.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace flowrun::read {

struct LabelmeFile {
  struct Shape {
    std::int64_t line = 0;
    std::string label;
    std::string type = "polygon";  // the first versions had no other
    std::string group;             // empty if it is in none
    std::string mask;              // a PNG in base64
    bool is_difficult = false;
    std::vector<double> points;  // x, y, x, y and so on
  };

  std::string image_path;
  bool holds_image = false;
  Size size;
  std::vector<Shape> shapes;

  // Goes into the name of an index of extracts. Raise it with any change to what they hold.
  static constexpr int extract_version = 1;

  // All of a file but its image. It is empty for JSON without `shapes`. Throws Unreadable for what is no JSON.
  static std::string extract(std::string contents);
  static LabelmeFile from_extract(std::string_view extract);

  // The image file that it holds as `imageData`.
  static std::string image_in(std::string contents);
};

// Throws Unreadable, and calls the text `what`.
std::string from_base64(std::string_view text, const char* what);

}  // namespace flowrun::read
