// A COCO object's `segmentation`: polygons, or an RLE whose counts are a list or compressed into a text.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "plugins/read/object_details.hpp"

namespace flowrun::read {

// As it is spelt.
struct CocoSegmentation {
  std::vector<std::string_view> corners;  // of all polygons
  std::vector<std::size_t> ends;          // of each polygon's, unless they are one flat list
  std::vector<std::string_view> counts;
  std::string_view compressed_counts;
  std::vector<std::string_view> size;  // height and width

  void clear();

  // Sets the outline, or the fault. Returns the corners around an RLE.
  std::optional<std::array<double, 4>> read_into(ObjectDetails& details, bool is_relative) const;
};

}  // namespace flowrun::read
