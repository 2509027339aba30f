#include "plugins/read/yolo/layout.hpp"

#include <algorithm>
#include <flowrun/storage.hpp>

#include "formats/formatted.hpp"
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
  return storage::is_folder(source) ? images_in(source).value_or(source) : source;
}

bool is_part_of_a_layout(const fs::path& folder) {
  const std::string name = lower(folder.filename().string());
  return name == "labels" || name == "images" || role_of(name) != SplitRole::none;
}

// Other tools' files have the same extensions, and need not be valid.
bool may_be_a_description(const std::string& file, std::string_view extension) {
  if (extension == ".names" || extension == ".labels") return storage::is_file(file);
  return std::ranges::any_of(lines_of(peek_at_text(file, 1U << 20U)), [](std::string_view line) {
    line.remove_prefix(line.starts_with('"') || line.starts_with('\'') ? 1 : 0);
    return line.starts_with("names") || line.starts_with("train");
  });
}

std::optional<YoloDescription> description_in(const fs::path& folder) {
  for (const char* extension : {".yaml", ".yml", ".data", ".names", ".labels"}) {
    std::vector<YoloDescription> found;
    for (const auto& [stem, files] : list_files(folder, {extension})) {
      if (!may_be_a_description(files[0], extension)) continue;
      YoloDescription description = YoloDescription::read(files[0]);
      if (description.names.empty() && description.names_file.empty() && !description.splits.contains("train")) {
        continue;
      }
      if (stem == "data") return description;
      found.push_back(std::move(description));
    }
    if (found.size() > 1) {
      throw Refusal(formatted("the classes could be those of {} or of {}\n  name one in `names`",
                              found[0].file.string(), found[1].file.string()));
    }
    if (!found.empty()) return found[0];
  }
  return storage::is_file(folder / "classes.txt") ? std::optional(YoloDescription::read(folder / "classes.txt"))
                                                  : std::nullopt;
}

bool is_named_for_images(const fs::path& folder) { return lower(folder.filename().string()).ends_with("images"); }

// Of a folder and those above it. The root if there is none.
fs::path nearest_for_images(fs::path folder) {
  while (folder.has_filename() && !is_named_for_images(folder)) folder = folder.parent_path();
  return folder;
}

// A path that a description gives for a split.
struct Entry {
  std::string split;
  std::string written;
  fs::path found;
  bool is_shortened = false;
};

bool holds(const fs::path& outer, const fs::path& inner) {
  return std::ranges::mismatch(outer, inner).in1 == outer.end();
}

void refuse_if_joined(const fs::path& file, const Entry& one, const Entry& other) {
  if (one.written == other.written || !(one.is_shortened || other.is_shortened)) return;
  if (!holds(one.found, other.found) && !holds(other.found, one.found)) return;
  throw Refusal(formatted(
      "{}: `{}` is {} and `{}` is {}; as one is not there, both would be in {}\n  correct that path, or remove it",
      file.string(), one.split, one.written, other.split, other.written, std::min(one.found, other.found).string()));
}

std::optional<fs::path> if_it_exists(const fs::path& written) {
  const fs::path path = storage::normal(written);
  if (!storage::exists(path)) return std::nullopt;
  return path.has_filename() ? path : path.parent_path();
}

}  // namespace

std::optional<FoundPath> find_written_path(std::string written, std::span<const fs::path> bases) {
  std::ranges::replace(written, '\\', '/');
  if (const auto path = if_it_exists(bases[0] / written)) return FoundPath{*path};
  const std::vector<std::string> parts = split(written, '/');
  // A missing valid/images must not become images.
  const auto named = std::ranges::find_if(parts.rbegin(), parts.rend(),
                                          [](const std::string& part) { return role_of(part) != SplitRole::none; });
  const std::size_t starts = named == parts.rend() ? parts.size() : std::size_t(parts.rend() - named);
  for (std::size_t first = 0; first < starts; ++first) {
    if (parts[first].empty() || (parts[first] == ".." && first + 1 == parts.size())) continue;
    for (const fs::path& base : bases) {
      if (const auto path = if_it_exists(base / join(std::span(parts).subspan(first), "/"))) {
        return FoundPath{*path, false};
      }
    }
  }
  return std::nullopt;
}

YoloLayout::YoloLayout(fs::path root, YoloPlaces places, const std::string& wanted_split, bool holds_out)
    : root_(std::move(root)), home_(root_), places_(std::move(places)) {
  for (const std::optional<fs::path>& given : {places_.images, places_.labels, places_.names}) {
    if (given && !storage::exists(*given)) {
      throw Refusal(formatted("there is no {}\n  correct it, or leave it out to have it found", given->string()));
    }
  }
  find_description();
  usual_labels_ = find_folder(home_, {"labels", "obj_train_data"}).value_or(home_);
  if (!description_.names_file.empty()) {
    const std::optional<FoundPath> file = resolve_entry("names", description_.names_file);
    if (!file) {
      throw Refusal(formatted("{} has its classes in {}, which is not there\n  name their file in `names`",
                              description_.file.string(), description_.names_file));
    }
    description_.names = YoloDescription::read(file->path).names;
  }
  add_described_splits(wanted_split, holds_out);
  add_found_splits(wanted_split);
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

std::optional<FoundPath> YoloLayout::resolve_entry(const std::string& name, const std::string& written) {
  const std::string whole = name == "names" ? written : (fs::path(description_.base) / written).string();
  std::optional<FoundPath> found = resolve(whole);
  if (!found && whole != written) {
    found = resolve(written);
    if (found) found->is_as_written = false;
  }
  if (found && !found->is_as_written) {
    findings_.push_back(
        {"path_shortened", Action::repaired, description_.file.string(), 0,
         formatted("`{}` is {}, which is not there, so it takes {}", name, whole, found->path.string())});
  }
  return found;
}

void YoloLayout::add_described_splits(const std::string& wanted, bool holds_out) {
  std::vector<Entry> entries;
  for (const auto& [name, written] : description_.splits) {
    Sources sources;
    for (const std::string& path : written) {
      const std::optional<FoundPath> found = resolve_entry(name, path);
      if (!found) {
        complaints_.push_back(
            formatted("{} has its split {} in {}, which is not there", description_.file.string(), name, path));
        if (name == wanted || name == "train") throw Refusal(complaints_.back() + "\n  correct that path");
        continue;
      }
      const bool is_whole = found->is_as_written || found->path / "" == storage::normal(home_ / path / "");
      const Entry entry{name, path, storage::resolve(sources.emplace_back(images_in_split(found->path))), !is_whole};
      for (const Entry& other : entries) refuse_if_joined(description_.file, other, entry);
      entries.push_back(entry);
    }
    if (sources.size() == written.size()) splits_[name] = sources;
  }
  if (!splits_.contains("train")) return;
  // Some name one folder for both, to do without validation.
  const Sources training = splits_.at("train");
  const auto is_trained_on = [&](const fs::path& source) {
    return std::ranges::any_of(
        training, [&](const fs::path& other) { return storage::resolve(source) == storage::resolve(other); });
  };
  std::erase_if(splits_, [&](const auto& entry) {
    const auto& [name, sources] = entry;
    if (name == "train" || !std::ranges::all_of(sources, is_trained_on)) return false;
    if (name == wanted && (!holds_out || name != "val")) return false;
    findings_.push_back({"split_repeats_training", Action::noted, description_.file.string(), 0,
                         formatted("`{}` names the training images, so it is no split of its own", name)});
    return true;
  });
}

void YoloLayout::add_found_splits(const std::string& wanted) {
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
      if (storage::is_folder(folder) && !list_images(folder).empty()) return {folder};
    }
  }
  const std::optional<fs::path> outside = description_.file.empty() ? std::nullopt : images_in(root_.parent_path());
  return outside ? Sources{*outside} : Sources{};
}

std::optional<FoundPath> YoloLayout::resolve(const std::string& written) const {
  return find_written_path(written, std::array{home_, root_});
}

bool YoloLayout::has_own_labels(const fs::path& images) const {
  if (places_.labels) return false;
  const fs::path top = nearest_for_images(images);
  // train_images/ and val_images/ both have theirs in labels/.
  return !top.has_filename() || std::ranges::count_if(list_folders(top.parent_path()), is_named_for_images) == 1;
}

std::vector<fs::path> YoloLayout::label_folders(const fs::path& images) const {
  const fs::path top = nearest_for_images(images);
  const fs::path below = top.has_filename() ? images.lexically_relative(top) : images.filename();
  if (places_.labels) return {*places_.labels / below, *places_.labels};
  std::vector<fs::path> folders;
  if (top.has_filename()) {
    folders.push_back(find_folder(top.parent_path(), {"labels", "annotations"}).value_or(top) / below);
  }
  folders.insert(folders.end(), {images, images / "labels", usual_labels_ / below, usual_labels_});
  return folders;
}

}  // namespace flowrun::read
