// Where the JSON files and the images of a COCO data set lie.
#pragma once

#include <filesystem>
#include <map>
#include <span>

#include "plugins/read/coco/annotations.hpp"
#include "plugins/read/instance_proposal.hpp"

namespace flowrun::read {

// By their splits' names: "train2017" for annotations/instances_train2017.json, and "valid" for a file in valid/.
// Files called person_keypoints_NAME.json count if keypoints are wanted, or if there are no others.
std::map<std::string, std::filesystem::path> find_coco_files(const std::filesystem::path& root, bool wants_keypoints);

// Of a file that the user has named.
std::string split_of_coco_file(const std::filesystem::path& file);

// What its first and last lines show.
InstanceKinds glance_at_coco(const std::filesystem::path& file);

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
