#include "plugins/read/coco/layout.hpp"

#include <algorithm>
#include <flowrun/storage.hpp>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/read/folder.hpp"
#include "plugins/read/split_names.hpp"

namespace flowrun::read {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view keypoints_prefix = "person_keypoints_";

bool looks_like_coco(const std::string& file) {
  const std::string start = peek_at_text(file, 1U << 16U);
  // One that starts with a comment or a Markdown fence is still meant, and its refusal should say so.
  return trim(start).find_first_of("{/#`") == 0 &&
         std::ranges::any_of(std::array{"\"images\"", "\"annotations\"", "\"categories\""},
                             [&](const char* key) { return start.find(key) != std::string::npos; });
}

// COCO's own files for other tasks.
bool is_of_another_task(const std::string& stem) {
  return std::ranges::any_of(std::array{"captions_", "image_info_", "panoptic_", "stuff_"},
                             [&](const char* start) { return stem.starts_with(start); });
}

void add_files(const fs::path& folder, const std::string& split, bool wants_keypoints,
               std::map<std::string, fs::path>& files) {
  constexpr std::size_t most = 64;  // other tools write one for each image
  const FilesByStem candidates = list_files(folder, {".json"});
  std::map<std::string, fs::path> found;
  for (const auto& [stem, paths] : candidates) {
    if (candidates.size() > most || is_of_another_task(stem) || !looks_like_coco(paths[0])) continue;
    if (!stem.starts_with(keypoints_prefix)) {
      found.emplace(stem.starts_with("instances_") ? stem.substr(stem.find('_') + 1) : stem, paths[0]);
    } else if (wants_keypoints) {
      found[stem.substr(keypoints_prefix.size())] = paths[0];
    }
  }
  for (const auto& [name, path] : found) {
    const std::string own = split.empty() ? name : found.size() == 1 ? split : formatted("{}/{}", split, name);
    if (!files.emplace(own, path).second) files.emplace(formatted("{}/{}", folder.filename().string(), name), path);
  }
}

std::vector<fs::path> image_folders(const fs::path& root, const fs::path& file, const std::string& split) {
  std::vector<fs::path> folders;
  for (const fs::path& base : {file.parent_path(), file.parent_path().parent_path(), root, root.parent_path()}) {
    if (!storage::is_folder(base)) continue;
    const fs::path images = find_folder(base, {"images", "jpegimages", "imgs", "img", "data"}).value_or(base);
    for (const fs::path& folder : {images / split, base / split / "images", base / split, base / (split + "_images"),
                                   base / ("images_" + split), images, base}) {
      if (storage::is_folder(folder) && std::ranges::count(folders, folder) == 0) folders.push_back(folder);
    }
  }
  return folders;
}

}  // namespace

std::map<std::string, fs::path> find_coco_files(const fs::path& root, bool wants_keypoints) {
  std::map<std::string, fs::path> files;
  add_files(root, "", wants_keypoints, files);
  for (const fs::path& folder : list_folders(root)) {
    const std::string name = folder.filename().string();
    if (role_of(name) != SplitRole::none) {
      add_files(find_folder(folder, {"annotations"}).value_or(folder), name, wants_keypoints, files);
    } else if (lower(name).starts_with("ann") || lower(name) == "coco" || lower(name) == "labels") {
      add_files(folder, "", wants_keypoints, files);
    }
  }
  return files.empty() && !wants_keypoints ? find_coco_files(root, true) : files;
}

std::string split_of_coco_file(const fs::path& file) {
  const std::string stem = file.stem().string();
  return stem.substr(stem.starts_with(keypoints_prefix) ? keypoints_prefix.size() : stem.find('_') + 1);
}

InstanceKinds glance_at_coco(const fs::path& file) {
  const storage::InputFile input(file);
  const std::uint64_t part = std::min<std::uint64_t>(input.size(), 1U << 18U);
  std::string text(2 * part, '\0');
  input.read(std::as_writable_bytes(std::span(text)).first(part));
  input.read(std::as_writable_bytes(std::span(text)).last(part), input.size() - part);
  std::erase_if(text, [](unsigned char letter) { return letter <= ' '; });
  const auto has_filled = [&](std::string_view start) {
    std::size_t at = text.find(start);
    while (at != std::string::npos && text[at + start.size()] == ']') at = text.find(start, at + 1);
    return at != std::string::npos;
  };
  return {has_filled("\"segmentation\":[[") || has_filled("\"counts\":"), has_filled("\"keypoints\":[")};
}

std::string CocoImages::name_of(const CocoFile::Named& image) const {
  std::string name = image.name;
  std::ranges::replace(name, '\\', '/');
  return by_last_part || name.starts_with('/') ? name.substr(name.rfind('/') + 1) : name;
}

CocoImages CocoImages::find(std::span<const CocoFile::Named> images, const fs::path& given, const fs::path& root,
                            const fs::path& file, const std::string& split) {
  if (images.empty()) throw Refusal(formatted("{} lists no image\n  export it again", file.string()));
  const std::size_t stride = 1 + images.size() / 32;
  const std::vector<fs::path> folders = given.empty() ? image_folders(root, file, split) : std::vector{given};
  CocoImages best;
  int most = 0;
  for (const bool by_last_part : {false, true}) {
    for (const fs::path& folder : folders) {
      const CocoImages candidate{folder, by_last_part};
      int found = 0;
      for (std::size_t i = 0; i < images.size(); i += stride) {
        if (storage::is_file(folder / candidate.name_of(images[i]))) ++found;
      }
      if (found > most) std::tie(best, most) = std::tie(candidate, found);
    }
  }
  if (most > 0) return best;
  throw Refusal(formatted("the images of {}, such as {}, are not {} {}\n  set `images` to their folder", file.string(),
                          images[0].name, given.empty() ? "near" : "in", (given.empty() ? root : given).string()));
}

}  // namespace flowrun::read
