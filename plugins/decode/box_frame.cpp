#include "plugins/decode/box_frame.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace flowrun::decode {

bool have_same_aspect(Size one, Size other) {
  // The shorter side of the smaller image may be off by a pixel.
  const double slack = std::max({one.width, one.height, other.width, other.height});
  return std::abs(double(one.width) * other.height - double(one.height) * other.width) <= slack;
}

bool boxes_fit(std::span<const Box> boxes, Size size) {
  const auto limit = [](int side) { return side + std::max(1.0, 0.02 * side); };
  return std::ranges::all_of(
      boxes, [&](const Box& box) { return box.x1 <= limit(size.width) && box.y1 <= limit(size.height); });
}

FrameClues::FrameClues(const ImageHeader& header, Size stated, std::span<const Box> boxes) {
  const Size stored = header.size;
  const Size upright = header.upright();
  if (stored == upright) return;
  const auto the_only = [](bool is_stored, bool is_upright) {
    return is_stored == is_upright ? BoxFrame::unknown : is_stored ? BoxFrame::stored : BoxFrame::upright;
  };
  if (stated.width > 0 && stated.height > 0) {
    by_size = the_only(stated == stored, stated == upright);
    if (by_size == BoxFrame::unknown) {
      by_size = the_only(have_same_aspect(stated, stored), have_same_aspect(stated, upright));
    }
  }
  // The photo may have been resized since, so boxes go by the stated size if that has the photo's shape.
  const Size turned{stated.height, stated.width};
  const Size as_stored = by_size == BoxFrame::unknown ? stored : by_size == BoxFrame::stored ? stated : turned;
  by_boxes = the_only(boxes_fit(boxes, as_stored), boxes_fit(boxes, {as_stored.height, as_stored.width}));
}

Size size_of_planes(const Field& field) {
  const std::size_t rank = field.shape.rank();
  return {int(field.shape[rank - 1]), int(field.shape[rank - 2])};
}

Drawing::Drawing(const ImageHeader& header, const Sample& sample) : real(header.size) {
  const Value attributes = sample.attributes();
  if (const Value& sides = attributes["stated_size"]; sides.size() == 2) {
    stated = {int(sides.items()[0].integer()), int(sides.items()[1].integer())};
  }
  if (stated.width <= 0 || stated.height <= 0) {
    const std::optional<Field> class_map = sample.find(Meaning::class_map);
    stated = class_map ? size_of_planes(*class_map) : Size{};
  }
  if (header.orientation == 1) return;
  const FrameClues clues(header, stated, sample.boxes());
  const Value& given = attributes["boxes_on"];
  is_on_stored = given.is_null() ? clues.frame() == BoxFrame::stored : given == Value("stored");
  // Some tools show the one image, and write down the size of the other.
  if (clues.by_size == (is_on_stored ? BoxFrame::upright : BoxFrame::stored)) std::swap(stated.width, stated.height);
  if (!is_on_stored) real = header.upright();
}

}  // namespace flowrun::decode
