#include "plugins/read/labelme/layout.hpp"

#include <algorithm>
#include <flowrun/storage.hpp>
#include <functional>

#include "formats/text.hpp"
#include "plugins/read/split_names.hpp"

namespace flowrun::read {
namespace {

namespace fs = std::filesystem;

bool is_for_annotations(const std::string& name) {
  const std::array names{"annotations", "annotation", "ann",   "anns",    "annots",       "labels",
                         "label",       "json",       "jsons", "labelme", "labelme_json", "labelme_jsons"};
  return std::ranges::count(names, lower(name)) > 0;
}

bool is_for_images(const std::string& name) {
  return std::ranges::count(std::array{"images", "image", "img", "imgs", "jpegimages", "photos"}, lower(name)) > 0;
}

bool has_own_labelme_files(const fs::path& folder) {
  const FilesByStem files = list_json_files(folder);
  for (std::size_t i = 0; i < files.size(); i += 1 + files.size() / 8) {
    if (looks_like_labelme(std::next(files.begin(), std::ptrdiff_t(i))->second[0])) return true;
  }
  return false;
}

}  // namespace

FilesByStem list_json_files(const fs::path& folder) { return list_files(folder, {".json"}); }

// With sorted keys, its image comes before its shapes.
bool looks_like_labelme(const std::string& file) {
  const std::string start = peek_at_text(file, 1U << 16U);
  const auto has = [&](const char* key) { return start.find(key) != std::string::npos; };
  return has("\"imageData\"") || (has("\"shapes\"") && (has("\"imagePath\"") || has("\"points\"")));
}

bool holds_labelme(const fs::path& folder) {
  if (has_own_labelme_files(folder)) return true;
  constexpr std::size_t most = 20;
  std::vector<fs::path> folders = list_folders(folder);
  const auto is_labelled = [](const fs::path& own) {
    return is_for_annotations(own.filename().string()) && holds_labelme(own);
  };
  if (std::ranges::any_of(folders, is_labelled)) return true;
  folders.resize(std::min(folders.size(), most));
  return 2 * std::ranges::count_if(folders, has_own_labelme_files) > std::ssize(folders);
}

std::map<std::string, fs::path> find_labelme_splits(const fs::path& root) {
  std::map<std::string, fs::path> splits;
  const auto add = [&](const fs::path& folder) {
    const std::string name = folder.filename().string();
    if (role_of(name) != SplitRole::none && holds_labelme(folder)) splits.emplace(name, folder);
  };
  for (const fs::path& folder : list_folders(root)) {
    add(folder);
    if (is_for_annotations(folder.filename().string()) || is_for_images(folder.filename().string())) {
      std::ranges::for_each(list_folders(folder), add);
    }
  }
  return splits;
}

std::string labelme_key(const std::string& path_below_root) {
  std::vector<std::string> parts = split(path_below_root, '/');
  const std::string stem = fs::path(parts.back()).stem().string();
  parts.pop_back();
  std::erase_if(parts, [](const std::string& part) { return is_for_annotations(part) || is_for_images(part); });
  parts.push_back(stem);
  return join(parts, "/");
}

LabelmeImages::LabelmeImages(const fs::path& images, fs::path annotations) : annotations_(std::move(annotations)) {
  for (const std::string& file : list_below(images, list_images)) {
    by_key_[labelme_key(fs::path(file).lexically_relative(images).string())].push_back(storage::normal(file).string());
  }
}

std::vector<std::string> LabelmeImages::find(const fs::path& json, const LabelmeFile& file) const {
  std::string spelling = file.image_path;
  std::ranges::replace(spelling, '\\', '/');
  const fs::path written = storage::normal(json.parent_path() / spelling);
  const auto named = by_key_.find(labelme_key(json.lexically_relative(annotations_).string()));
  std::vector<std::string> found = named != by_key_.end() ? named->second : std::vector<std::string>();
  const auto prefer = [&](const auto& is_better) {
    if (std::ranges::any_of(found, is_better)) std::erase_if(found, std::not_fn(is_better));
  };
  prefer([&](const std::string& image) { return image == written.string(); });
  prefer([&](const std::string& image) { return image.ends_with("/" + written.filename().string()); });
  // One of another format may be a mask that was made from the file.
  const auto is_of_another_format = [&](const fs::path& image) {
    return lower(image.extension().string()) != lower(written.extension().string());
  };
  if (file.holds_image) std::erase_if(found, is_of_another_format);
  if (!found.empty() || file.holds_image || spelling.empty() || !storage::is_file(written)) return found;
  // After files were renamed, it may be another's image.
  const bool is_anothers =
      written.stem() != json.stem() && storage::exists(json.parent_path() / (written.stem().string() + ".json"));
  return is_anothers ? found : std::vector{written.string()};
}

std::vector<std::string> LabelmeImages::beside(const std::set<std::string>& used) const {
  const auto folder_of = [](std::string_view file) { return file.substr(0, file.rfind('/')); };
  std::set<std::string_view> folders;
  for (const std::string& file : used) folders.insert(folder_of(file));
  std::vector<std::string> others;
  for (const auto& [key, files] : by_key_) {
    for (const std::string& file : files) {
      if (folders.contains(folder_of(file)) && !used.contains(file)) others.push_back(file);
    }
  }
  return others;
}

}  // namespace flowrun::read
