// Where the JSON files and the images of a COCO data set lie.
#pragma once

#include <filesystem>
#include <map>
#include <span>

#include "plugins/read/coco/annotations.hpp"

namespace flowrun::read {

// By their splits' names: "train2017" for annotations/instances_train2017.json, and "valid" for a file in valid/.
std::map<std::string, std::filesystem::path> find_coco_files(const std::filesystem::path& root);

struct CocoImages {
  std::filesystem::path folder;
  bool by_last_part = false;  // since the folders in their names are another computer's

  std::string name_of(const CocoFile::Named& image) const;

  // Where most of a few are found: in `given` unless that is empty, or else near the root and the file.
  static CocoImages find(std::span<const CocoFile::Named> images, const std::filesystem::path& given,
                         const std::filesystem::path& root, const std::filesystem::path& file,
                         const std::string& split);
};

}  // namespace flowrun::read
