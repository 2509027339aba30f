// One Pascal VOC XML file.
#pragma once

#include <filesystem>
#include <flowrun/geometry.hpp>
#include <string>
#include <vector>

#include "plugins/read/objects.hpp"

namespace flowrun::read {

struct VocAnnotation {
  std::string filename;    // as the file claims it; often wrong
  Size stated_size;        // 0 if absent
  std::vector<Box> boxes;  // as written: from 1, with both ends included
  std::vector<std::int64_t> labels;
  std::vector<std::uint8_t> difficult;
};

// Throws Unreadable for a file that is not VOC XML.
VocAnnotation read_voc_annotation(const std::filesystem::path& file, ClassTable& classes, const Node& node);

}  // namespace flowrun::read
