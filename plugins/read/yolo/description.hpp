// The file that names a YOLO data set's classes, and perhaps its splits: data.yaml, Darknet's obj.data, or a plain list
// such as obj.names and classes.txt.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace flowrun::read {

struct YoloDescription {
  std::filesystem::path file;
  std::map<std::int64_t, std::string> names;               // by number
  std::string names_file;                                  // as obj.data writes it
  std::map<std::string, std::vector<std::string>> splits;  // their folders and lists, as they are written
  std::string base;                                        // of those
  bool has_keypoints = false;

  // Still unchecked, since only some readers need them. What is no whole number is -1.
  std::vector<int> keypoint_shape;          // `kpt_shape`
  std::vector<int> keypoint_mirror;         // `flip_idx`
  std::vector<std::string> keypoint_names;  // `kpt_names`, if all classes have the same

  // Its extension decides the form.
  static YoloDescription read(const std::filesystem::path& file);
  static YoloDescription parse(std::string_view text, const std::filesystem::path& file);
};

}  // namespace flowrun::read
