#include "plugins/read/mask/pairing.hpp"

#include <algorithm>

#include "formats/formatted.hpp"
#include "formats/text.hpp"

namespace flowrun::read {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view separators = "_-. ";

using SuffixPair = std::pair<std::string, std::string>;  // of the image, and of the mask

std::string extension_of(const std::string& file) { return lower(file.substr(file.rfind('.'))); }

// Moves the masks out of `files`. They are known by their suffix, or else each is the PNG among namesakes.
FilesByStem take_masks(FilesByStem& files, const std::optional<std::string>& suffix) {
  FilesByStem masks;
  for (const auto& [stem, paths] : files) {
    const std::size_t cut = stem.find_last_of("_-. /");
    const bool has_suffix = suffix
                                ? !suffix->empty() && stem.ends_with(*suffix)
                                : cut != std::string::npos && stem[cut] != '/' && has_word_for_masks(stem.substr(cut));
    if (has_suffix) masks.emplace(stem, paths);
  }
  std::erase_if(files, [&](const auto& file) { return masks.contains(file.first); });
  if (!masks.empty() || (suffix && !suffix->empty())) return masks;
  for (auto& [stem, paths] : files) {
    const auto png = std::ranges::find(paths, ".png", extension_of);
    if (paths.size() < 2 || png == paths.end()) continue;
    masks[stem] = {*png};
    paths.erase(png);
  }
  return masks;
}

// A number is a part of the name: a_7 is not the mask of a_1.
bool may_be_suffix(const std::string& end, const std::optional<std::string>& given) {
  if (given) return end == *given;
  return end.empty() || (end.size() > 1 && separators.find(end[0]) != std::string::npos &&
                         std::isalpha(static_cast<unsigned char>(end[1])) != 0 && end.find('/') == std::string::npos);
}

// By the longest start that the mask shares with an image.
std::optional<SuffixPair> suffixes_of(const std::string& mask, const FilesByStem& images, const Suffixes& given) {
  constexpr int most_tries = 8;
  for (std::size_t length = mask.size(); length > 0 && mask[length - 1] != '/'; --length) {
    if (!may_be_suffix(mask.substr(length), given.mask)) continue;
    const std::string key = mask.substr(0, length);
    if (images.contains(key + given.image.value_or(""))) {
      return SuffixPair{given.image.value_or(""), mask.substr(length)};
    }
    for (const char separator : separators) {
      auto image = images.lower_bound(key + separator);
      for (int i = 0; i < most_tries && image != images.end() && image->first.starts_with(key); ++i, ++image) {
        const std::string end = image->first.substr(length);
        if (may_be_suffix(end, given.image)) return SuffixPair{end, mask.substr(length)};
      }
    }
  }
  return std::nullopt;
}

// How many masks have each, the most first.
std::vector<std::pair<std::size_t, SuffixPair>> count_suffixes(const MaskListing& files, const Suffixes& given) {
  std::map<SuffixPair, std::size_t> counts;
  for (const auto& [stem, paths] : files.masks) {
    if (const std::optional<SuffixPair> found = suffixes_of(stem, files.images, given)) ++counts[*found];
  }
  std::vector<std::pair<std::size_t, SuffixPair>> sorted;
  sorted.reserve(counts.size());
  for (const auto& [suffixes, count] : counts) sorted.emplace_back(count, suffixes);
  std::ranges::sort(sorted, std::greater{});
  return sorted;
}

// Files without the suffix lose their key. If it was found and not given, they go to `strays`.
FilesByStem without_suffix(FilesByStem files, const std::string& suffix, bool is_given,
                           std::vector<std::string>& strays) {
  FilesByStem cut;
  for (auto& [stem, paths] : files) {
    if (stem.ends_with(suffix)) {
      cut[stem.substr(0, stem.size() - suffix.size())] = std::move(paths);
    } else if (!is_given) {
      strays.push_back(paths[0]);
    }
  }
  return cut;
}

// Some data sets have a further mask for each further object. Beside the images, those have been taken for images.
void take_second_masks(MaskListing& files) {
  if (files.mask_suffix.empty()) return;
  for (FilesByStem* kind : {&files.images, &files.masks}) {
    std::erase_if(*kind, [&](const auto& file) {
      const std::size_t cut = file.first.find_last_not_of("0123456789");
      if (cut == std::string::npos || cut + 1 == file.first.size()) return false;
      const std::string first =
          file.first.substr(0, separators.find(file.first[cut]) == std::string::npos ? cut + 1 : cut);
      if (!first.ends_with(files.mask_suffix) || !files.masks.contains(first)) return false;
      files.second_masks.emplace(first.substr(0, first.size() - files.mask_suffix.size()), file.second[0]);
      return true;
    });
  }
}

}  // namespace

bool is_array_file(const std::string& file) { return extension_of(file) == ".npy" || extension_of(file) == ".mat"; }

FilesByStem list_images_and_arrays(const fs::path& folder) {
  FilesByStem files = list_images(folder);
  for (auto& [stem, arrays] : list_files(folder, {".npy", ".mat"})) {
    std::ranges::move(arrays, std::back_inserter(files[stem]));
  }
  return files;
}

bool holds_pairs(const fs::path& folder, const Suffixes& given) {
  MaskListing files{list_images_and_arrays(folder)};
  files.masks = take_masks(files.images, given.mask);
  const auto counts = count_suffixes(files, given);
  return !counts.empty() && 2 * counts[0].first > files.images.size();
}

MaskListing list_pairs(const MaskFolders& folders, const Suffixes& given) {
  MaskListing files{list_tree(folders.images, list_images_and_arrays)};
  if (folders.images == folders.masks) {
    files.masks = take_masks(files.images, given.mask);
  } else {
    files.masks = list_tree(folders.masks, list_images);
    // One folder may lie in the other.
    const bool masks_are_inner = folders.masks.string().size() > folders.images.string().size();
    const std::string inner = ((masks_are_inner ? folders.masks : folders.images) / "").string();
    std::erase_if(masks_are_inner ? files.images : files.masks,
                  [&](const auto& file) { return file.second[0].starts_with(inner); });
  }
  if (files.images.empty() || files.masks.empty()) {
    throw Refusal(formatted(
        "there are no {} in {}\n  set `images` and `masks` to their folders, or `mask_suffix` if "
        "they share one",
        files.images.empty() ? "images" : "masks", (files.images.empty() ? folders.images : folders.masks).string()));
  }
  const auto counts = count_suffixes(files, given);
  if (counts.empty()) {
    throw Refusal(
        formatted("no mask has the name of an image: there are {} and {}\n  give each mask its image's name, "
                  "or set `image_suffix` and `mask_suffix` to what follows the part that they share",
                  files.masks.begin()->second[0], files.images.begin()->second[0]));
  }
  if (counts.size() > 1 && 2 * counts[1].first > counts[0].first) {
    throw Refusal(
        formatted("the names of the masks in {} end in \"{}\" and in \"{}\"\n  set `mask_suffix` to the end "
                  "of those that hold the classes",
                  folders.masks.string(), counts[0].second.second, counts[1].second.second));
  }
  std::tie(files.image_suffix, files.mask_suffix) = counts[0].second;
  take_second_masks(files);
  files.images = without_suffix(std::move(files.images), files.image_suffix, given.image.has_value(), files.strays);
  files.masks = without_suffix(std::move(files.masks), files.mask_suffix, given.mask.has_value(), files.strays);
  // An array beside a photo of its name holds something else about it.
  for (auto& [key, paths] : files.images) {
    if (!is_array_file(paths[0])) std::erase_if(paths, is_array_file);
  }
  return files;
}

}  // namespace flowrun::read
