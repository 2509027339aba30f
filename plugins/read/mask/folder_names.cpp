#include "plugins/read/mask/folder_names.hpp"

#include <algorithm>
#include <flowrun/storage.hpp>

#include "formats/text.hpp"
#include "plugins/read/folder.hpp"
#include "plugins/read/split_names.hpp"

namespace flowrun::read {
namespace {

namespace fs = std::filesystem;

bool is_named_for_masks(const fs::path& folder) { return has_word_for_masks(folder.filename().string()); }

bool is_named_for_inputs(const fs::path& folder) {
  const std::array names{"image", "images", "img", "imgs", "input", "inputs", "jpegimages", "frames"};
  return std::ranges::count(names, lower(folder.filename().string())) > 0;
}

// Most of them are in a lossless format, and start with the name of one of the images, as a.png or a_mask.png does.
bool are_masks_of(const FilesByStem& masks, const FilesByStem& images) {
  const auto is_mask = [&](const auto& file) {
    const std::string& stem = file.first;
    const std::string extension = lower(fs::path(file.second[0]).extension().string());
    return extension != ".jpg" && extension != ".jpeg" &&
           (images.contains(stem) || images.contains(stem.substr(0, stem.find_last_of("_-"))));
  };
  return 10 * std::ranges::count_if(masks, is_mask) >= 9 * std::max(std::ssize(masks), std::ssize(images));
}

// These words name classes too, as for faces with and without a mask. Real masks take far less room than photos.
bool may_be_a_class(const fs::path& folder, const FilesByStem& masks, const FilesByStem& images) {
  const auto usual_size = [](const FilesByStem& files) {
    return storage::status(std::next(files.begin(), std::ssize(files) / 2)->second[0]).size;
  };
  return has_word(folder.filename().string(), {"mask", "target", "truth"}) &&
         3 * usual_size(masks) > usual_size(images);
}

}  // namespace

bool has_word_for_masks(std::string_view name) {
  return has_word(
      name, {"mask", "masks", "label", "labels", "gt", "groundtruth", "truth", "seg", "segmentation", "segmentations",
             "segmentationclass", "segmentationobject", "annotation", "annotations", "trimaps", "target", "targets"});
}

std::optional<MaskFolders> find_masks(const fs::path& parent) {
  const std::vector<fs::path> folders = list_folders(parent);
  constexpr std::size_t most_folders = 4;  // among more, "target" or "label" is a class
  if (folders.size() > most_folders) return std::nullopt;
  for (const fs::path& masks : folders) {
    const FilesByStem mask_files = is_named_for_masks(masks) ? list_tree(masks, list_images) : FilesByStem();
    for (const fs::path& images : folders) {
      if (mask_files.empty() || is_named_for_masks(images)) continue;
      if (!is_named_for_inputs(images)) {
        const FilesByStem image_files = list_tree(images, list_images);
        if (!are_masks_of(mask_files, image_files) || may_be_a_class(masks, mask_files, image_files)) continue;
      }
      return MaskFolders{images, masks};
    }
  }
  return std::nullopt;
}

}  // namespace flowrun::read
