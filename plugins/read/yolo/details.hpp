// Masks and keypoints on the lines of YOLO's label files.
#pragma once

#include <optional>

#include "plugins/read/instance_fields.hpp"
#include "plugins/read/yolo/description.hpp"
#include "plugins/read/yolo/labels.hpp"

namespace flowrun::read {

class YoloDetails {
 public:
  // Tells `fields` what the description says of keypoints, and refuses one that cannot give them.
  YoloDetails(const YoloDescription& description, bool is_relative, InstanceFields& fields);

  // None if the line is refused.
  std::optional<ObjectDetails> of(const YoloObject& object, const Place& place) const;

 private:
  bool is_relative_;
  bool wants_masks_;
  std::size_t count_ = 0;   // of the keypoints, if they are wanted
  std::size_t stride_ = 0;  // the numbers of each, or 0 if a line's length must show that
};

}  // namespace flowrun::read
