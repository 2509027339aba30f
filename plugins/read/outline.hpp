// An object's mask as its file describes it, kept in a byte or two for each number until it is drawn.
#pragma once

#include <array>
#include <cstdint>
#include <flowrun/geometry.hpp>
#include <span>
#include <string>

#include "formats/fields.hpp"

namespace flowrun::read {

// The union of its parts.
class Outline {
 public:
  // x, y, x, y and so on. False, and nothing is added, unless those are the numbers of three or more corners.
  bool add_polygon(std::span<const double> corners, bool is_relative = false);

  // A picture with its corner at (x, y), as the lengths of its runs of 0 and 1 down the columns. False unless they
  // fill it exactly.
  bool add_runs(std::span<const std::int64_t> runs, Size size, int x = 0, int y = 0);

  bool empty() const { return parts_.bytes.empty(); }
  const std::string& bytes() const { return parts_.bytes; }

  // Sets the pixels that pycocotools would to 1, and returns how many those are. `plane` must be all 0.
  std::int64_t draw(Size size, std::span<std::uint8_t> plane) const;

 private:
  FieldWriter parts_;
};

// Of runs that `add_runs` takes. Not numbers, if they hold no pixel.
std::array<double, 4> corners_around_runs(std::span<const std::int64_t> runs, Size size);

}  // namespace flowrun::read
