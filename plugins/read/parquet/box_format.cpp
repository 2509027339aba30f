#include "plugins/read/parquet/box_format.hpp"

#include <algorithm>
#include <cmath>
#include <flowrun/error.hpp>
#include <vector>

#include "formats/formatted.hpp"
#include "formats/text.hpp"

namespace flowrun::read {
namespace {

constexpr std::array box_formats{"xyxy", "xywh", "cxcywh"};

}  // namespace

std::array<double, 4> corners_of(std::span<const double, 4> numbers, const std::string& format) {
  const auto [x, y, third, fourth] = std::array{numbers[0], numbers[1], numbers[2], numbers[3]};
  if (format == "xyxy") return {x, y, third, fourth};
  if (format == "xywh") return {x, y, x + third, y + fourth};
  return {x - third / 2, y - fourth / 2, x + third / 2, y + fourth / 2};
}

// A box may reach a little past its image. An object's area may be its mask's, which is less than its box's.
void BoxFormatEvidence::add(std::span<const double, 4> numbers, Size image, double area) {
  constexpr double slack = 1.02;
  if (!std::ranges::all_of(numbers, [](double number) { return std::isfinite(number); })) return;
  ++boxes_;
  const bool is_relative = std::ranges::max(numbers) <= slack;
  const double width = is_relative ? 1 : image.width > 0 ? image.width : HUGE_VAL;
  const double height = is_relative ? 1 : image.height > 0 ? image.height : HUGE_VAL;
  const double before = is_relative ? 1 - slack : -2;
  for (std::size_t i = 0; i < box_formats.size(); ++i) {
    const auto [x0, y0, x1, y1] = corners_of(numbers, box_formats[i]);
    const bool is_too_small = !is_relative && area > slack * (x1 - x0 + 1) * (y1 - y0 + 1);
    if (x1 <= x0 || y1 <= y0 || std::min(x0, y0) < before || x1 > slack * width || y1 > slack * height ||
        is_too_small) {
      ++misfits_[i];
    }
  }
}

// Real labels have a few faults, so a format is ruled out by many, and believed only with far fewer.
std::string BoxFormatEvidence::format(const std::string& place) const {
  const std::int64_t fewest = std::ranges::min(misfits_);
  std::vector<std::string> left;
  for (std::size_t i = 0; i < box_formats.size(); ++i) {
    const bool is_ruled_out = misfits_[i] >= 5 * fewest + 3 && 20 * misfits_[i] >= boxes_;
    if (!is_ruled_out) left.emplace_back(box_formats[i]);
  }
  if (left.size() == 1 || boxes_ == 0) return left[0];
  throw Refusal(formatted(
      "the boxes of {} could be {}\n  set `box_format`, which the data set's card should tell; `flowrun preview` shows "
      "whether they then fit",
      place, join(left, " or ")));
}

}  // namespace flowrun::read
