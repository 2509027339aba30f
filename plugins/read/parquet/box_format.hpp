// What a box's four numbers mean. The hub's data sets differ in that, and their files do not say.
#pragma once

#include <array>
#include <cstdint>
#include <flowrun/geometry.hpp>
#include <span>
#include <string>

namespace flowrun::read {

// "xyxy", "xywh" or "cxcywh"
std::array<double, 4> corners_of(std::span<const double, 4> numbers, const std::string& format);

// Counts the boxes that could not be of each format.
class BoxFormatEvidence {
 public:
  // `image` is zero, and `area` is not a number, if the data has none.
  void add(std::span<const double, 4> numbers, Size image, double area);

  // Refuses unless the boxes leave only one.
  std::string format(const std::string& place) const;

 private:
  std::int64_t boxes_ = 0;
  std::array<std::int64_t, 3> misfits_{};
};

}  // namespace flowrun::read
