// What tells folders of images and of their masks from folders of classes.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

namespace flowrun::read {

struct MaskFolders {
  std::filesystem::path images;
  std::filesystem::path masks;  // the same folder if each lies beside its image

  bool operator==(const MaskFolders&) const = default;
};

bool has_word_for_masks(std::string_view name);

// Of the few folders in `parent`, one holds images and another their masks.
std::optional<MaskFolders> find_masks(const std::filesystem::path& parent);

}  // namespace flowrun::read
