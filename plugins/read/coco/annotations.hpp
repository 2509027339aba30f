// What one COCO JSON file says, still unchecked. Ids are text, since some tools use names.
#pragma once

#include <cstdint>
#include <flowrun/geometry.hpp>
#include <string>
#include <vector>

#include "plugins/read/box_collector.hpp"

namespace flowrun::read {

struct CocoFile {
  // An image or a category.
  struct Named {
    std::int64_t line = 0;
    std::string id;
    std::string name;
    Size size;
  };

  struct Object {
    std::int64_t line = 0;
    std::string image;
    std::string category;
    WrittenObject written;  // its corners are those of its `bbox`, or else around its polygons
  };

  std::vector<Named> images;
  std::vector<Named> categories;
  std::vector<Object> objects;

  // Both stay empty unless they are wanted.
  std::vector<ObjectDetails> details;                    // of each object
  std::vector<std::vector<std::string>> keypoint_names;  // of each category

  struct Wanted {
    bool masks;
    bool keypoints;
    bool is_relative;
  };

  // Refuses what is not such a file.
  static CocoFile parse(std::string text, const std::string& file, Wanted wanted = {});
};

}  // namespace flowrun::read
