// On which image an annotation's boxes were drawn: one of which size, and before or after it was turned upright.
#pragma once

#include <cstdint>
#include <flowrun/sample.hpp>
#include <span>

#include "plugins/decode/image_header.hpp"

namespace flowrun::decode {

// Up to the rounding of a resize.
bool have_same_aspect(Size one, Size other);

// They may reach a little past the edge, as boxes do that were drawn by hand.
bool boxes_fit(std::span<const Box> boxes, Size size);

enum class BoxFrame : std::uint8_t { unknown, stored, upright };

// What one photo shows. Only a quarter turn of one that is not square can show anything.
struct FrameClues {
  BoxFrame by_size = BoxFrame::unknown;   // whose shape the annotation states
  BoxFrame by_boxes = BoxFrame::unknown;  // the only one that its boxes fit

  // `stated` is zero if the annotation gives no size.
  FrameClues(const ImageHeader& header, Size stated, std::span<const Box> boxes);

  BoxFrame frame() const { return by_boxes != BoxFrame::unknown ? by_boxes : by_size; }
};

// What a sample's objects were drawn on, by its boxes and its attributes `boxes_on` and `stated_size`. A class map
// states its own size.
struct Drawing {
  bool is_on_stored = false;  // of a photo that is turned
  Size real;                  // of the image, in that frame
  Size stated;                // in that frame, or zero

  Drawing(const ImageHeader& header, const Sample& sample);

  bool is_of_another_size() const { return stated != Size{} && stated != real; }
};

// A sample's attribute. If it is true, the masks are in the coordinates of the boxes, whatever their own size.
inline constexpr const char* masks_follow_boxes = "masks_follow_boxes";

// Of a mask or a class map.
Size size_of_planes(const Field& field);

}  // namespace flowrun::decode
