// One list of keypoints for all of a COCO file's categories, each of which may name its own.
#pragma once

#include <string_view>
#include <unordered_map>

#include "plugins/read/coco/annotations.hpp"
#include "plugins/read/keypoint_keys.hpp"

namespace flowrun::read {

class CocoKeypointTable {
 public:
  // `classes` is by the categories' ids. One that the reader leaves out adds no keypoint.
  CocoKeypointTable(const CocoFile& file, const std::unordered_map<std::string_view, ClassName>& classes);

  // Brings an object's keypoints into the table's order. False if they are refused.
  bool arrange(std::string_view category, std::vector<Keypoint>& keypoints, const Place& place);

  WrittenKeypoints written;

 private:
  std::unordered_map<std::string_view, std::vector<std::size_t>> places_;  // by category, for those that name any
};

}  // namespace flowrun::read
