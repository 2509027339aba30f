// The files in which labelling tools name the levels of masks, such as CVAT's labelmap.txt or a class_dict.csv.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plugins/read/mask/level.hpp"

namespace flowrun::read {

struct ClassFile {
  std::string path;
  std::vector<std::string> names;
  std::vector<Level> levels;  // one for each name, or none if the file is only a list
  bool has_colors = false;

  // A line has a name alone, or with a level or a colour before or after it.
  static ClassFile parse(std::string_view text, const std::string& path);

  // The first one of a usual name in these folders.
  static std::optional<ClassFile> find(std::span<const std::filesystem::path> folders);
};

}  // namespace flowrun::read
