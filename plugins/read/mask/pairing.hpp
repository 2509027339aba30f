// Joins images and masks by their paths below their folders, less a suffix such as "_mask".
#pragma once

#include "plugins/read/folder.hpp"
#include "plugins/read/mask/folder_names.hpp"

namespace flowrun::read {

// Those that are not given are found.
struct Suffixes {
  std::optional<std::string> image;
  std::optional<std::string> mask;
};

// Both by the same keys.
struct MaskListing {
  FilesByStem images;
  FilesByStem masks;
  std::string image_suffix;
  std::string mask_suffix;
  std::vector<std::string> strays;                  // files whose names end otherwise
  std::map<std::string, std::string> second_masks;  // such as a_mask_1.png beside a_mask.png
};

// Images, and the arrays that may stand for them.
FilesByStem list_images_and_arrays(const std::filesystem::path& folder);
bool is_array_file(const std::string& file);

// Whether most of the folder's own files are an image, or the mask beside it.
bool holds_pairs(const std::filesystem::path& folder, const Suffixes& given);

// Refuses folders in which no mask has an image, or whose images have several kinds of mask.
MaskListing list_pairs(const MaskFolders& folders, const Suffixes& given);

}  // namespace flowrun::read
