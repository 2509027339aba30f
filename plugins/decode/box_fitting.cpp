#include "plugins/decode/box_fitting.hpp"

#include <array>
#include <utility>

#include "formats/formatted.hpp"
#include "plugins/decode/box_frame.hpp"

namespace flowrun::decode {
namespace {

Affine scaling(Size from, Size to) {
  return Affine::scale(double(to.width) / from.width, double(to.height) / from.height);
}

bool is_of_planes(const Field& field) { return field.meaning == Meaning::mask || field.meaning == Meaning::class_map; }

// It clips nothing, so that what lies outside is reported.
void scale_objects(Sample& sample, const Affine& scale) {
  for (const Field& field : sample.fields()) {
    if (!is_placed(field.meaning) || is_of_planes(field)) continue;
    const std::span<float> numbers = sample.edit(field.name).values<float>();
    for (std::size_t i = 0; i < numbers.size(); i += field.meaning == Meaning::keypoints ? 3 : 2) {
      numbers[i] = float(numbers[i] * scale.xx);
      numbers[i + 1] = float(numbers[i + 1] * scale.yy);
    }
  }
}

// By the boxes of all photos with this stated size: many reach past it, or they end just where the image does.
bool others_fit_only(Size real, Size stated, const Value& reach) {
  if (reach.size() != 4) return false;
  const auto corner = [&](std::size_t x) {
    return std::array{Box{0, 0, float(reach.items()[x].real()), float(reach.items()[x + 1].real())}};
  };
  const auto [usual, all] = std::pair(corner(0), corner(2));
  if (boxes_fit(usual, real) && !boxes_fit(usual, stated)) return true;
  const bool is_far_larger = stated.width > 1.2 * real.width;
  return is_far_larger && boxes_fit(all, real) && usual[0].x1 > 0.95 * real.width && usual[0].y1 > 0.95 * real.height;
}

// Returns the map that the boxes have got.
Affine settle_sizes(Sample& sample, Size stated, Size real, bool rescales, const Node& node) {
  const std::span<const Box> boxes = sample.boxes();
  const std::string sizes = formatted("it is {} by {}, but its annotation says {} by {}", real.width, real.height,
                                      stated.width, stated.height);
  if (!rescales || boxes.empty()) {
    node.report({"size_mismatch", Action::noted, sample.file(), 0, sizes + "; nothing is scaled"});
  } else if (boxes_fit(boxes, real) &&
             (!boxes_fit(boxes, stated) || others_fit_only(real, stated, sample.attributes()["box_reach"]))) {
    node.report({"size_mismatch", Action::noted, sample.file(), 0, sizes + "; its boxes fit only the image, and stay"});
  } else if (have_same_aspect(stated, real)) {
    scale_objects(sample, scaling(stated, real));
    node.report({"boxes_scaled", Action::repaired, sample.file(), 0, sizes + "; its boxes are scaled to the image"});
    return scaling(stated, real);
  } else {
    throw Unreadable(sizes +
                     ", which is another shape, so it is unclear where its boxes belong; correct the annotation, or "
                     "set the decoder's stated_size = \"ignore\" if the boxes are right as they are");
  }
  return {};
}

// The host refuses any other mask that is left with a size of its own.
void fit_masks(Sample& sample, const Drawing& drawing, const Affine& boxes_map, bool rescales, const Node& node) {
  for (const Field& field : sample.fields()) {
    if (!is_of_planes(field)) continue;
    if (field.meaning == Meaning::mask && sample.attributes()[masks_follow_boxes].flag()) {
      sample.warp_only(field.name, boxes_map, drawing.real);
      continue;
    }
    const Size own = size_of_planes(field);
    if (own == drawing.real) continue;
    const std::string sizes = formatted("it is {} by {}, but its mask is {} by {}", drawing.real.width,
                                        drawing.real.height, own.width, own.height);
    const bool parts_from_boxes = boxes_map == Affine{} && !sample.boxes().empty();
    if (rescales && own == drawing.stated && have_same_aspect(own, drawing.real) && !parts_from_boxes) {
      sample.warp_only(field.name, scaling(own, drawing.real), drawing.real);
      node.report({"mask_scaled", Action::repaired, sample.file(), 0, sizes + "; the mask is scaled to the image"});
    } else if (field.meaning == Meaning::class_map) {
      throw Unreadable(sizes + ", so it is unclear where the mask belongs; give both one size");
    }
  }
}

void clip_keypoints(Sample& sample, const Node& node) {
  const std::optional<Field> field = sample.find(Meaning::keypoints);
  if (!field) return;
  const Size size = sample.size();
  const std::span<const float> numbers = sample.read(field->name).values<const float>();
  for (std::size_t i = 0; i < numbers.size(); i += 3) {
    const Point point{numbers[i], numbers[i + 1]};
    if (numbers[i + 2] <= 0 || (point.x >= 0 && point.y >= 0 && point.x <= size.width && point.y <= size.height)) {
      continue;
    }
    node.report({"keypoint_outside_image", Action::skipped, sample.file(), 0,
                 formatted("the keypoint ({:g}, {:g}) lies outside the image of {} by {}", point.x, point.y, size.width,
                           size.height)});
  }
  sample.warp_only(field->name, Affine{}, size);
}

void clip_boxes(Sample& sample, const Node& node) {
  const Size size = sample.size();
  const Box whole{0, 0, float(size.width), float(size.height)};
  bool any = false;
  for (const Box& box : sample.boxes()) {
    const Box inside = intersection(box, whole);
    if (inside == box) continue;
    any = true;
    const bool lost = inside.area() == 0;
    node.report({lost ? "box_outside_image" : "box_clipped", lost ? Action::skipped : Action::repaired, sample.file(),
                 0,
                 formatted("the box ({}, {}, {}, {}) {} the image of {} by {}", box.x0, box.y0, box.x1, box.y1,
                           lost ? "lies outside" : "reaches past", size.width, size.height)});
  }
  if (any) sample.warp(Affine{});
}

}  // namespace

Affine upright_map(const ImageHeader& header) {
  Affine map = header.orientation >= 5 ? Affine::transpose() : Affine{};
  const int mirrors = (header.orientation - 1) % 4;
  if (mirrors == 1 || mirrors == 2) map = map.then(Affine::mirror_x(header.upright().width));
  if (mirrors >= 2) map = map.then(Affine::mirror_y(header.upright().height));
  return map;
}

void fit_boxes_and_turn(Sample& sample, const ImageHeader& header, bool rescales, const Node& node) {
  const Drawing drawing(header, sample);
  if (header.orientation != 1 && !drawing.is_on_stored) {
    sample.warp_only("image", upright_map(header), header.upright());
  }
  Affine boxes_map;
  if (drawing.is_of_another_size() && (sample.find(Meaning::boxes) || !sample.find(Meaning::class_map))) {
    boxes_map = settle_sizes(sample, drawing.stated, drawing.real, rescales, node);
  }
  fit_masks(sample, drawing, boxes_map, rescales, node);
  clip_keypoints(sample, node);
  clip_boxes(sample, node);
  if (!drawing.is_on_stored) return;
  if (const bool has_boxes = !sample.boxes().empty(); has_boxes || sample.find(Meaning::class_map)) {
    node.report({has_boxes ? "boxes_turned" : "mask_turned", Action::repaired, sample.file(), 0,
                 has_boxes ? "its boxes were drawn before its EXIF rotation, and are turned with it"
                           : "its mask was drawn before its EXIF rotation, and is turned with it"});
  }
  sample.warp(upright_map(header), header.upright());
}

}  // namespace flowrun::decode
