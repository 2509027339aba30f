// Where the JSON files and the images of a labelme data set lie.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>

#include "plugins/read/folder.hpp"
#include "plugins/read/labelme/file.hpp"

namespace flowrun::read {

FilesByStem list_json_files(const std::filesystem::path& folder);

// By its first lines.
bool looks_like_labelme(const std::string& file);

// Whether such files lie in the folder, in a folder for annotations, or in most of its folders.
bool holds_labelme(const std::filesystem::path& folder);

// By their names: folders such as train/ and annotations/train/.
std::map<std::string, std::filesystem::path> find_labelme_splits(const std::filesystem::path& root);

// The path without its extension, and without folders such as images/ and annotations/. A JSON file has its image's.
std::string labelme_key(const std::string& path_below_root);

class LabelmeImages {
 public:
  // The folders of all images, and of all JSON files.
  LabelmeImages(const std::filesystem::path& images, std::filesystem::path annotations);

  // The images that have the JSON file's name, or else the one that its `imagePath` leads to. It gives several only if
  // that does not settle which is meant.
  std::vector<std::string> find(const std::filesystem::path& json, const LabelmeFile& file) const;

  // The others in the folders of these.
  std::vector<std::string> beside(const std::set<std::string>& used) const;

 private:
  std::filesystem::path annotations_;
  FilesByStem by_key_;
};

}  // namespace flowrun::read
