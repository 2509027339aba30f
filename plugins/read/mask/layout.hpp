// Where a data set keeps its images and masks, and how it divides them into splits.
#pragma once

#include "plugins/read/mask/pairing.hpp"

namespace flowrun::read {

// The reader's keys. Folders that are not given are found.
struct MaskPlaces {
  std::optional<std::filesystem::path> images;
  std::optional<std::filesystem::path> masks;
  Suffixes suffixes;
};

struct MaskSplit {
  MaskFolders folders;
  std::filesystem::path list;  // empty for all that they hold
};

struct MaskLayout {
  std::optional<MaskFolders> whole;  // none if each split has folders of its own
  std::map<std::string, MaskSplit> splits;

  // Those of all splits, each once.
  std::vector<MaskFolders> folders() const;

  // Where a file of class names may lie. They are the same for every split.
  std::vector<std::filesystem::path> homes(const std::filesystem::path& root) const;
};

// A split of an odd name counts only if it is `wanted`.
MaskLayout find_mask_layout(const std::filesystem::path& root, const MaskPlaces& given, const std::string& wanted);

}  // namespace flowrun::read
