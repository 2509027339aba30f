// What the usual kinds of mask show about themselves.
#pragma once

#include "plugins/read/mask/inventory.hpp"

namespace flowrun::read {

// Each level, with a file that has it.
using FoundLevels = std::map<Level, std::string>;
FoundLevels levels_in(std::span<const MaskSample> samples, bool by_color);

// Whether only the colours of palettes are alike in all files, as after a program has compressed each by itself.
bool palettes_go_by_color(std::span<const MaskSample> samples);

// The level that Pascal VOC's palette gives to the outlines that are not scored, if the masks have it.
std::optional<Level> voc_outline(std::span<const MaskSample> samples, bool by_color);

// VOC's own 21 classes, if these are masks of that data set. Otherwise none.
std::vector<std::string> voc_classes(std::span<const MaskSample> samples);

// From 0 to `top`, as in 0, 128 and 255: levels that were chosen to be seen.
bool are_evenly_spaced(const FoundLevels& found, Level top);

}  // namespace flowrun::read
