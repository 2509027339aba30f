// Labelled boxes as annotation files give them: their numbers, and their repair.
#pragma once

#include <array>
#include <cstdint>
#include <flowrun/geometry.hpp>
#include <flowrun/sample.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plugins/read/class_table.hpp"

namespace flowrun::read {

// With a decimal point or comma. Not a number, if it is none.
double coordinate_from(std::string_view text);
std::vector<double> coordinates_from(std::span<const std::string_view> texts);

// Of a polygon's x, y, x, y and so on. Not numbers, if one of those is none.
std::array<double, 4> corners_around(std::span<const double> polygon);

// x0, y0, x1, y1 as they were written. Swapped corners are repaired, and a box without an area or with something that
// is not a number is skipped. Clipping is the decoder's, which knows the image's true size. Where both ends
// are included, equal ones make a box one pixel wide, but a single point is a slip of the mouse.
std::optional<Box> repair_box(const std::array<double, 4>& corners, const Place& place, bool is_inclusive = false);

// Tells from all boxes of a data set whether they are in pixels or relative to their images.
class CoordinateCheck {
 public:
  void add(const Box& box, const std::string& file);

  // Refuses them if they are not what the reader's `coordinates` says.
  void require(bool relative) const;

 private:
  std::int64_t boxes_ = 0;
  std::int64_t far_out_ = 0;
  float largest_ = 0;
  std::string file_;  // of the largest corner
  std::string small_file_;
};

}  // namespace flowrun::read
