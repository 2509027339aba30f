#include "plugins/read/instance_fields.hpp"

#include <algorithm>

#include "formats/bytes.hpp"
#include "formats/checksum.hpp"
#include "formats/formatted.hpp"
#include "plugins/decode/box_frame.hpp"

namespace flowrun::read {
namespace {

// Where the sizes differ, only the decoder knows whether the objects are scaled or stay. The canvas holds them either
// way.
Size canvas_for(const decode::Drawing& drawing, std::size_t objects) {
  const Size canvas{std::max(drawing.real.width, drawing.stated.width),
                    std::max(drawing.real.height, drawing.stated.height)};
  constexpr double most_bytes = 4.0 * (1U << 30U);
  if (double(canvas.width) * canvas.height * double(std::max<std::size_t>(objects, 1)) <= most_bytes) return canvas;
  throw Unreadable(formatted("its {} masks of {} by {} would take over 4 GiB; shrink the image, or cut it into tiles",
                             objects, canvas.width, canvas.height));
}

std::vector<float> add_masks(const BoxSample& own, const decode::Drawing& drawing, const Node& node, Sample& sample) {
  const Size canvas = canvas_for(drawing, own.details.size());
  if (drawing.is_of_another_size()) sample.set_attribute(decode::masks_follow_boxes, true);
  const Size expected = drawing.is_of_another_size() ? drawing.stated : drawing.real;
  const Field masks = sample.add("masks", Meaning::mask, DType::of<std::uint8_t>(),
                                 {std::ssize(own.details), canvas.height, canvas.width});
  std::vector<float> areas;
  for (const ObjectDetails& object : own.details) {
    if (object.picture_size != Size{} && object.picture_size != expected) {
      throw Unreadable(formatted("a mask's RLE is {} by {}, and the image {} by {}; its `size` must be [height, width]",
                                 object.picture_size.width, object.picture_size.height, expected.width,
                                 expected.height));
    }
    const Box& box = own.boxes[areas.size()];
    const std::span<std::uint8_t> plane = masks.row(std::ssize(areas)).values<std::uint8_t>();
    std::ranges::fill(plane, std::uint8_t{0});
    if (areas.emplace_back(float(object.outline.draw(canvas, plane))) > 0) continue;
    node.report({"mask_empty", Action::noted, own.file, 0,
                 formatted("the mask of the object at ({:g}, {:g}) covers no pixel", box.x0, box.y0)});
  }
  return areas;
}

void add_keypoints(const BoxSample& own, std::size_t count, Size scale, Sample& sample) {
  const Field field = sample.add("keypoints", Meaning::keypoints, DType::of<float>(),
                                 {std::ssize(own.details), std::int64_t(count), 3});
  auto* row = static_cast<Keypoint*>(field.data);
  for (const ObjectDetails& object : own.details) {
    for (std::size_t i = 0; i < count; ++i) {
      const auto [x, y, visibility] = i < object.keypoints.size() ? object.keypoints[i] : Keypoint{};
      *row++ = {x * float(scale.width), y * float(scale.height), visibility};
    }
  }
}

}  // namespace

void InstanceFields::add_to(Schema& schema) {
  schema.param("masks", masks, "Give each box its object's mask, in the field `masks`.");
  schema
      .param("without_mask", without_mask,
             "With `masks`: whether an object that has none is refused, is skipped, or gets its `box` as its mask.")
      .one_of({"refuse", "skip", "box"});
  schema.param("keypoints", keypoints, "Give each box its object's keypoints, in the field `keypoints`.");
  keys.add_to(schema);
}

void InstanceFields::describe(const std::vector<BoxSample>& samples, Setup& setup) {
  node_ = setup.node;
  if (masks) setup.add_field("masks", Meaning::mask);
  bool has_masks = !masks;
  bool has_keypoints = !keypoints;
  for (const BoxSample& sample : samples) {
    for (const ObjectDetails& object : sample.details) {
      has_masks = true;
      has_keypoints = has_keypoints || !object.keypoints.empty();
    }
  }
  if (!has_masks || !has_keypoints) {
    throw Refusal(formatted("no object has {0}\n  remove `{0}`, or name the files that have them",
                            has_masks ? "keypoints" : "masks"));
  }
  if (!keypoints) return;
  keypoint_field_ = keys.describe(written);
  setup.add_field("keypoints", Meaning::keypoints);
  Value& field = setup.stream.entry(&contract::Stream::fields).entry("keypoints");
  field.entry(&contract::FieldDescription::names) = Value::list(keypoint_field_.names);
  field.entry(&contract::FieldDescription::mirror) = Value::list(keypoint_field_.mirror);
  field.entry(&contract::FieldDescription::sigmas) = Value::list(keypoint_field_.sigmas);
}

void InstanceFields::add_to_fingerprint(const std::vector<BoxSample>& samples, Digest& digest) const {
  if (!any()) return;
  for (const std::string& name : keypoint_field_.names) digest.add(name);
  digest.add(characters(keypoint_field_.mirror));
  for (const BoxSample& sample : samples) {
    for (const ObjectDetails& object : sample.details) {
      digest.add(checksum(object.outline.bytes())).add(checksum(characters(object.keypoints)));
    }
  }
}

std::vector<float> InstanceFields::fill(const BoxSample& own, bool is_relative, Sample& sample) const {
  if (!any()) return {};
  const decode::Drawing drawing(decode::read_image_header(sample.read("encoded").values<const std::uint8_t>()), sample);
  if (keypoints) add_keypoints(own, written.count, is_relative ? drawing.real : Size{1, 1}, sample);
  return masks ? add_masks(own, drawing, node_, sample) : std::vector<float>();
}

}  // namespace flowrun::read
