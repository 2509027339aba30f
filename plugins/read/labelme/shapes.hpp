// From labelme's shapes to objects. Those with one label and one `group_id` are one object, and points are keypoints.
#pragma once

#include "plugins/read/box_collector.hpp"
#include "plugins/read/labelme/file.hpp"

namespace flowrun::read {

struct LabelmeObject {
  const LabelmeFile::Shape* first = nullptr;
  WrittenObject written;
  ObjectDetails details;
};

struct LabelmeWishes {
  bool masks = false;
  bool is_relative = false;
  std::span<const std::string> keypoints;  // their names, if they are wanted
};

// `place` names the file. It reports the shapes that it leaves out.
std::vector<LabelmeObject> objects_of(const LabelmeFile& file, const LabelmeWishes& wishes, Place place);

}  // namespace flowrun::read
