#include "plugins/read/objects.hpp"

#include <algorithm>
#include <cmath>

#include "formats/formatted.hpp"
#include "formats/text.hpp"

namespace flowrun::read {

double coordinate_from(std::string_view text) {
  if (const std::optional<double> plain = parse_number(text)) return *plain;
  std::string spelling(trim(text));
  std::ranges::replace(spelling, ',', '.');
  return parse_number(spelling).value_or(NAN);
}

std::vector<double> coordinates_from(std::span<const std::string_view> texts) {
  std::vector<double> numbers(texts.size());
  std::ranges::transform(texts, numbers.begin(), coordinate_from);
  return numbers;
}

std::array<double, 4> corners_around(std::span<const double> polygon) {
  if (polygon.empty() || polygon.size() % 2 != 0 ||
      std::ranges::any_of(polygon, [](double one) { return std::isnan(one); })) {
    return {NAN, NAN, NAN, NAN};
  }
  std::array corners{polygon[0], polygon[1], polygon[0], polygon[1]};
  for (std::size_t i = 0; i < polygon.size(); ++i) {
    corners[i % 2] = std::min(corners[i % 2], polygon[i]);
    corners[2 + i % 2] = std::max(corners[2 + i % 2], polygon[i]);
  }
  return corners;
}

std::optional<Box> repair_box(const std::array<double, 4>& corners, const Place& place, bool is_inclusive) {
  if (!std::ranges::all_of(corners, [](double corner) { return std::abs(corner) <= 1e9; })) {
    place.report("box_not_a_number", Action::skipped,
                 formatted("the box ({:g}, {:g}, {:g}, {:g}) has a corner that is missing or no number", corners[0],
                           corners[1], corners[2], corners[3]));
    return std::nullopt;
  }
  const auto [x0, y0, x1, y1] = std::array{float(corners[0]), float(corners[1]), float(corners[2]), float(corners[3])};
  if (is_inclusive ? x0 == x1 && y0 == y1 : x0 == x1 || y0 == y1) {
    place.report("box_without_area", Action::skipped,
                 formatted("the box ({}, {}, {}, {}) has no area", x0, y0, x1, y1));
    return std::nullopt;
  }
  if (x0 > x1 || y0 > y1) {
    place.report("box_corners_swapped", Action::repaired,
                 formatted("the box ({}, {}, {}, {}) has its corners swapped", x0, y0, x1, y1));
  }
  return Box{std::min(x0, x1), std::min(y0, y1), std::max(x0, x1), std::max(y0, y1)};
}

void CoordinateCheck::add(const Box& box, const std::string& file) {
  // A relative box may reach a little past the edge, and a few may be plain wrong.
  const float corner = std::max(box.x1, box.y1);
  if (corner > 2) ++far_out_;
  if (corner <= 2 && small_file_.empty()) small_file_ = file;
  if (boxes_++ == 0 || corner > largest_) std::tie(largest_, file_) = std::tie(corner, file);
}

void CoordinateCheck::require(bool relative) const {
  if (relative && 2 * far_out_ > boxes_) {
    throw Refusal(formatted(
        "most boxes reach far past 1, as to {} in {}, so the coordinates are not relative\n  set coordinates = "
        "\"pixels\" if they are the format's own numbers in pixels; for YOLO, a centre and a size",
        largest_, file_));
  }
  if (!relative && 2 * far_out_ < boxes_) {
    throw Refusal(
        formatted("{} about within 0..1, as in {}, so the coordinates are not pixels\n  set coordinates = \"relative\"",
                  far_out_ == 0 ? "every box lies" : "most boxes lie", small_file_));
  }
}

}  // namespace flowrun::read
