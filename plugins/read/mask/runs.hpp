// Passes over a mask that take each run of equal pixels at once.
#pragma once

#include <functional>

#include "plugins/read/mask/mask_image.hpp"

namespace flowrun::read {

struct LevelCount {
  Level level = 0;
  std::uint64_t pixels = 0;
  std::uint64_t runs = 0;
};

// By level. It counts no further levels once it has `most`.
std::vector<LevelCount> count_levels(const MaskImage& mask, std::size_t most);

// Fills a class map of the mask's size.
void paint_classes(const MaskImage& mask, const std::function<std::int16_t(Level)>& class_of, std::int16_t* target);

}  // namespace flowrun::read
