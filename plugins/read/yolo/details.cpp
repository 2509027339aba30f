#include "plugins/read/yolo/details.hpp"

#include "formats/formatted.hpp"
#include "formats/text.hpp"

namespace flowrun::read {

YoloDetails::YoloDetails(const YoloDescription& description, bool is_relative, InstanceFields& fields)
    : is_relative_(is_relative), wants_masks_(fields.masks) {
  if (!fields.keypoints) return;
  const std::string file = description.file.string();
  count_ = fields.keys.names.size();
  if (description.has_keypoints) {
    const std::vector<int>& shape = description.keypoint_shape;
    if (shape.size() != 2 || shape[0] < 1 || (shape[1] != 2 && shape[1] != 3)) {
      throw Refusal(
          formatted("{}: cannot read `kpt_shape`\n  write the number of keypoints, and 2 or 3, as in [17, 3]", file));
    }
    count_ = std::size_t(shape[0]);
    stride_ = std::size_t(shape[1]);
  }
  if (count_ == 0) {
    throw Refusal(
        "nothing says how many keypoints an object has\n  add `kpt_shape` to data.yaml, or set `keypoint_names`");
  }
  const std::vector<int>& mirror = description.keypoint_mirror;
  if (!fields.keys.pairs && !mirror.empty() && (mirror.size() != count_ || !is_mirror(mirror))) {
    throw Refusal(
        formatted("{}: `flip_idx` does not pair the {}\n  give each its twin's number, counting from 0, or set "
                  "`keypoint_pairs`",
                  file, counted(std::int64_t(count_), "keypoint")));
  }
  fields.written = {.count = count_, .mirror = mirror};
  if (description.keypoint_names.size() == count_) fields.written.names = description.keypoint_names;
}

std::optional<ObjectDetails> YoloDetails::of(const YoloObject& object, const Place& place) const {
  ObjectDetails details;
  const std::span<const double> numbers = object.numbers;
  if (wants_masks_ && object.form >= YoloForm::polygon && !details.outline.add_polygon(numbers, is_relative_)) {
    details.fault = ObjectDetails::faulty_polygon;
  }
  if (count_ == 0 || numbers.size() <= 4) return details;
  const std::span<const double> rest = numbers.subspan(4);
  const std::size_t stride = stride_ > 0 ? stride_ : rest.size() == 2 * count_ ? 2 : 3;
  if (rest.size() != count_ * stride) {
    place.report(
        "keypoints_miscounted", Action::refused,
        formatted("it has {} after its box, and {} take {}\n  mend the line, or `kpt_shape`",
                  counted(std::ssize(rest), "number"), counted(std::int64_t(count_), "keypoint"), count_ * stride));
    return std::nullopt;
  }
  details.keypoints = keypoints_from(rest, stride);
  return details;
}

}  // namespace flowrun::read
