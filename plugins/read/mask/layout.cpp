#include "plugins/read/mask/layout.hpp"

#include <algorithm>
#include <flowrun/storage.hpp>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/read/split_names.hpp"

namespace flowrun::read {
namespace {

namespace fs = std::filesystem;

std::string name_of(const fs::path& folder) { return folder.filename().string(); }
SplitRole role_of_folder(const fs::path& folder) { return role_of(name_of(folder)); }

bool says_images(const fs::path& folder) {
  return has_word(name_of(folder),
                  {"image", "images", "img", "imgs", "input", "inputs", "jpegimages", "frames", "leftimg"});
}

// "seg_train" is a split of classes, and VOC's SegmentationObject numbers objects.
bool says_masks(const fs::path& folder) {
  const std::string name = name_of(folder);
  if (has_word(name, {"segmentationobject", "instance", "instances"})) return false;
  if (has_word(name, {"seg"}) && role_of(name) != SplitRole::none) return false;
  return has_word_for_masks(name) || has_word(name, {"ann", "gtfine", "segmentationclassaug"});
}

std::optional<fs::path> the_only(const std::vector<fs::path>& folders, const char* key) {
  if (folders.size() > 1) {
    throw Refusal(formatted("the {0} could be those in {1} or in {2}\n  set `{0}` to one of them", key,
                            folders[0].string(), folders[1].string()));
  }
  return folders.empty() ? std::nullopt : std::optional(folders[0]);
}

template <class Test>
std::vector<fs::path> folders_where(const fs::path& parent, Lister list, const Test& test) {
  std::vector<fs::path> folders = list_folders(parent);
  std::erase_if(folders, [&](const fs::path& folder) { return !test(folder) || list_tree(folder, list).empty(); });
  return folders;
}

std::vector<fs::path> mask_folders(const fs::path& parent, SplitRole role) {
  if (const auto of_voc = find_folder(parent, {"segmentationclass"}); of_voc && role == SplitRole::none) {
    return {*of_voc};
  }
  return folders_where(parent, list_images,
                       [&](const fs::path& folder) { return role_of_folder(folder) == role && says_masks(folder); });
}

// Two folders in `parent`, or one of masks among the images.
std::optional<MaskFolders> find_apart(const fs::path& parent, const MaskPlaces& given) {
  const std::vector<fs::path> masks = given.masks ? std::vector{*given.masks} : mask_folders(parent, SplitRole::none);
  if (masks.empty()) return std::nullopt;
  std::optional<fs::path> images = given.images ? given.images : find_folder(parent, {"jpegimages", "images"});
  if (!images) {
    const auto is_wanted = [](const fs::path& folder) {
      return role_of_folder(folder) == SplitRole::none && says_images(folder) && !says_masks(folder);
    };
    images = the_only(folders_where(parent, list_images_and_arrays, is_wanted), "images");
  }
  if (const std::optional<MaskFolders> found = images ? std::nullopt : find_masks(parent)) images = found->images;
  if (!images && (given.masks || (list_folders(parent).size() == 1 && !list_images(parent).empty()))) images = parent;
  if (!images) return std::nullopt;

  MaskFolders folders{undoubled(*images), undoubled(the_only(masks, "masks").value())};
  // As annotations/trimaps/ beside images/.
  if (!given.masks && list_images(folders.masks).empty() && !list_images_and_arrays(folders.images).empty()) {
    folders.masks = the_only(mask_folders(folders.masks, SplitRole::none), "masks").value_or(folders.masks);
  }
  return folders;
}

// In `parent`, or in folders of any name in it, such as one for each patient.
std::optional<MaskFolders> find_beside(const fs::path& parent, const Suffixes& given) {
  std::vector<fs::path> places = list_folders(parent);
  places.resize(std::min<std::size_t>(places.size(), 3));
  const auto is_paired = [&](const fs::path& folder) { return holds_pairs(folder, given); };
  const bool is_below = !places.empty() && std::ranges::all_of(places, is_paired);
  return is_below || is_paired(parent) ? std::optional(MaskFolders{parent, parent}) : std::nullopt;
}

bool is_split(const std::string& name, const std::string& wanted) {
  return role_of(name) != SplitRole::none || name == wanted;
}

// As train/images/ and train/masks/.
void add_splits_above(const fs::path& root, const MaskPlaces& given, const std::string& wanted, MaskLayout& layout) {
  for (const fs::path& folder : list_folders(root)) {
    if (!is_split(name_of(folder), wanted)) continue;
    std::optional<MaskFolders> found = find_apart(undoubled(folder), given);
    if (!found) found = find_beside(undoubled(folder), given.suffixes);
    if (found) layout.splits[name_of(folder)] = {*found, {}};
  }
}

// As train/ or train_images/, beside train_masks/.
void add_splits_side_by_side(const fs::path& root, MaskLayout& layout) {
  for (const SplitRole role : {SplitRole::train, SplitRole::val, SplitRole::test}) {
    const std::vector<fs::path> masks = mask_folders(root, role);
    if (masks.empty()) continue;
    const auto is_wanted = [&](const fs::path& folder) {
      return role_of_folder(folder) == role && !says_masks(folder);
    };
    if (const auto images = the_only(folders_where(root, list_images_and_arrays, is_wanted), "images")) {
      layout.splits[name_of(*images)] = {{undoubled(*images), undoubled(the_only(masks, "masks").value())}, {}};
    }
  }
}

// As images/train/ and masks/train/.
void add_splits_below(const MaskFolders& whole, const std::string& wanted, MaskLayout& layout) {
  for (const fs::path& folder : list_folders(whole.masks)) {
    const std::string name = name_of(folder);
    if (is_split(name, wanted) && storage::is_folder(whole.images / name) && !list_tree(folder, list_images).empty()) {
      layout.splits[name] = {{whole.images / name, folder}, {}};
    }
  }
}

void add_lists(const fs::path& root, const MaskFolders& whole, const Suffixes& given, const std::string& wanted,
               MaskLayout& layout) {
  std::optional<FilesByStem> masks;
  const fs::path of_voc = root / "ImageSets" / "Segmentation";
  for (const fs::path& folder : {of_voc, root / "ImageSets", root / "splits", root}) {
    if (!storage::is_folder(folder)) continue;
    for (const auto& [name, files] : list_files(folder, {".txt"})) {
      if (folder != of_voc && !is_split(name, wanted)) continue;
      if (!masks) masks = list_pairs(whole, given).masks;
      const FilesByStem& known = masks.value();
      const auto has_mask = [&](const ListedName& listed) { return known.contains(listed.stem); };
      if (!known.contains(name) && std::ranges::any_of(read_split_list(files[0], known), has_mask)) {
        layout.splits.emplace(name, MaskSplit{whole, files[0]});
      }
    }
  }
}

}  // namespace

std::vector<MaskFolders> MaskLayout::folders() const {
  std::vector<MaskFolders> all;
  for (const auto& [name, split] : splits) {
    if (std::ranges::count(all, split.folders) == 0) all.push_back(split.folders);
  }
  if (all.empty() && whole) all.push_back(*whole);
  return all;
}

std::vector<fs::path> MaskLayout::homes(const fs::path& root) const {
  std::vector<fs::path> all{root};
  for (const MaskFolders& own : folders()) {
    if (own.masks != root) all.insert(all.end(), {own.masks.parent_path(), own.masks});
  }
  return all;
}

MaskLayout find_mask_layout(const fs::path& root, const MaskPlaces& given, const std::string& wanted) {
  for (const std::optional<fs::path>& folder : {given.images, given.masks}) {
    if (!folder || storage::is_folder(*folder)) continue;
    throw Refusal(formatted("there is no folder {}\n  correct it, or leave it out to have it found", folder->string()));
  }
  MaskLayout layout;
  if (!given.images && !given.masks) {
    add_splits_above(root, given, wanted, layout);
    if (layout.splits.empty()) add_splits_side_by_side(root, layout);
  }
  const auto is_main = [&](const auto& split) {
    return split.first == wanted || role_of(split.first) != SplitRole::test;
  };
  if (std::ranges::any_of(layout.splits, is_main)) return layout;
  layout.whole = find_apart(root, given);
  if (!layout.whole && !layout.splits.empty()) return layout;
  layout.splits.clear();
  if (!layout.whole) layout.whole = find_beside(given.images.value_or(root), given.suffixes);
  if (!layout.whole) return layout;
  const MaskFolders whole = *layout.whole;
  add_splits_below(whole, wanted, layout);
  if (layout.splits.empty()) add_lists(root, whole, given.suffixes, wanted, layout);
  return layout;
}

}  // namespace flowrun::read
