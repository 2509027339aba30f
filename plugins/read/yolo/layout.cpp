#include "plugins/read/yolo/layout.hpp"

#include <algorithm>
#include <format>

#include "formats/text.hpp"
#include "plugins/read/split_names.hpp"
#include "plugins/read/yolo/labels.hpp"

namespace flowrun::read {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> images_in(const fs::path& folder) {
  return find_folder(folder, {"images", "jpegimages", "img", "obj"});
}

fs::path images_in_split(const fs::path& source) {
  return fs::is_directory(source) ? images_in(source).value_or(source) : source;
}

bool is_part_of_a_layout(const fs::path& folder) {
  const std::string name = lower(folder.filename().string());
  return name == "labels" || name == "images" || role_of(name) != SplitRole::none;
}

std::optional<YoloDescription> description_in(const fs::path& folder) {
  for (const char* extension : {".yaml", ".yml", ".data", ".names", ".labels"}) {
    std::vector<YoloDescription> found;
    for (const auto& [stem, files] : list_files(folder, {extension})) {
      if (!fs::is_regular_file(files[0])) continue;
      YoloDescription description = YoloDescription::read(files[0]);
      if (description.names.empty() && description.names_file.empty() && !description.splits.contains("train")) {
        continue;
      }
      if (stem == "data") return description;
      found.push_back(std::move(description));
    }
    if (found.size() > 1) {
      throw Refusal(std::format("the classes could be those of {} or of {}\n  name one in `names`",
                                found[0].file.string(), found[1].file.string()));
    }
    if (!found.empty()) return found[0];
  }
  return fs::is_regular_file(folder / "classes.txt") ? std::optional(YoloDescription::read(folder / "classes.txt"))
                                                     : std::nullopt;
}

}  // namespace

YoloLayout::YoloLayout(fs::path root, YoloPlaces places, const std::string& wanted_split)
    : root_(std::move(root)), home_(root_), places_(std::move(places)) {
  for (const std::optional<fs::path>& given : {places_.images, places_.labels, places_.names}) {
    if (given && !fs::exists(*given)) {
      throw Refusal(std::format("there is no {}\n  correct it, or leave it out to have it found", given->string()));
    }
  }
  find_description();
  if (!description_.names_file.empty()) {
    const std::optional<fs::path> file = resolve(description_.names_file);
    if (!file) {
      throw Refusal(std::format("{} has its classes in {}, which is not there\n  name their file in `names`",
                                description_.file.string(), description_.names_file));
    }
    description_.names = YoloDescription::read(*file).names;
  }
  find_splits(wanted_split);
}

void YoloLayout::find_description() {
  if (std::optional<YoloDescription> own =
          places_.names ? YoloDescription::read(*places_.names) : description_in(root_)) {
    description_ = std::move(*own);
    if (!description_.splits.empty()) home_ = description_.file.parent_path();
    return;
  }
  std::vector<fs::path> folders = list_folders(root_);
  std::erase_if(folders, [](const fs::path& folder) {
    return !is_part_of_a_layout(folder) && lower(folder.filename().string()).find("yolo") == std::string::npos;
  });
  for (const fs::path& folder : folders) {
    if (std::optional<YoloDescription> found = description_in(folder)) {
      description_ = std::move(*found);
      if (!is_part_of_a_layout(folder)) home_ = folder;
      return;
    }
  }
}

void YoloLayout::find_splits(const std::string& wanted) {
  for (const auto& [name, written] : description_.splits) {
    Sources sources;
    for (const std::string& path : written) {
      std::optional<fs::path> found = resolve((fs::path(description_.base) / path).string());
      if (!found) found = resolve(path);
      if (found) {
        sources.push_back(images_in_split(*found));
        continue;
      }
      complaints_.push_back(
          std::format("{} has its split {} in {}, which is not there", description_.file.string(), name, path));
      if (name == wanted || name == "train") throw Refusal(complaints_.back() + "\n  correct that path");
    }
    // Some name one folder for both, to do without validation.
    const bool is_repeat =
        name != "train" && description_.splits.contains("train") && written == description_.splits.at("train");
    if (sources.size() == written.size() && (!is_repeat || name == wanted)) splits_[name] = sources;
  }
  const bool is_settled =
      wanted.empty() ? complaints_.empty() : splits_.contains(wanted) || wanted == "all" || wanted == "val";
  if (!splits_.empty() && is_settled) return;
  const std::size_t described = complaints_.empty() ? 0 : splits_.size();
  const auto is_split = [&](const std::string& name) { return name == wanted || role_of(name) != SplitRole::none; };
  const FilesByStem beside = list_images(home_);
  for (const auto& [name, files] : list_files(home_, {".txt"})) {
    if (is_split(name) && !beside.contains(name) && !holds_yolo_labels(files[0])) {
      splits_.emplace(name, Sources{files[0]});
    }
  }
  const bool has_lists = splits_.size() > described;
  for (const fs::path& parent : {places_.images.value_or(images_in(home_).value_or(home_)), home_}) {
    for (const fs::path& folder : list_folders(parent)) {
      const std::string name = folder.filename().string();
      if (name == wanted || (is_split(name) && !has_lists && !list_images(images_in_split(folder)).empty())) {
        splits_.emplace(name, Sources{images_in_split(folder)});
      }
    }
  }
}

YoloLayout::Sources YoloLayout::whole() const {
  if (places_.images) return {*places_.images};
  for (const fs::path& base : {home_, root_}) {
    if (const std::optional<fs::path> folder = images_in(base)) return {*folder};
    for (const fs::path& folder : {base / "obj_train_data", base}) {
      if (fs::is_directory(folder) && !list_images(folder).empty()) return {folder};
    }
  }
  const std::optional<fs::path> outside = description_.file.empty() ? std::nullopt : images_in(root_.parent_path());
  return outside ? Sources{*outside} : Sources{};
}

std::optional<fs::path> YoloLayout::resolve(std::string written) const {
  std::ranges::replace(written, '\\', '/');
  const std::vector<std::string> parts = split(written, '/');
  // A missing valid/images must not become images.
  const auto named = std::ranges::find_if(parts.rbegin(), parts.rend(),
                                          [](const std::string& part) { return role_of(part) != SplitRole::none; });
  const std::size_t starts = named == parts.rend() ? parts.size() : std::size_t(parts.rend() - named);
  std::error_code unusable;
  for (std::size_t first = 0; first < starts; ++first) {
    if (parts[first] == ".." || (parts[first].empty() && parts.size() > 1)) continue;
    for (const fs::path& base : {home_, root_}) {
      const fs::path path = (base / join(std::span(parts).subspan(first), "/")).lexically_normal();
      if (fs::exists(path, unusable)) return path.has_filename() ? path : path.parent_path();
    }
  }
  const fs::path outside = (home_ / written).lexically_normal();
  return fs::exists(outside, unusable) ? std::optional(outside) : std::nullopt;
}

std::vector<fs::path> YoloLayout::label_folders(const fs::path& images) const {
  fs::path top = images;  // the nearest that is called images
  while (top.has_filename() && !lower(top.filename().string()).ends_with("images")) top = top.parent_path();
  const fs::path below = top.has_filename() ? images.lexically_relative(top) : images.filename();
  if (places_.labels) return {*places_.labels / below, *places_.labels};
  std::vector<fs::path> folders;
  if (top.has_filename()) {
    folders.push_back(find_folder(top.parent_path(), {"labels", "annotations"}).value_or(top) / below);
  }
  const fs::path labels = find_folder(home_, {"labels", "obj_train_data"}).value_or(home_);
  folders.insert(folders.end(), {images, images / "labels", labels / below, labels});
  return folders;
}

}  // namespace flowrun::read
