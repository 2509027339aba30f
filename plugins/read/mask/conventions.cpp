#include "plugins/read/mask/conventions.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace flowrun::read {
namespace {

// The index's bits are dealt out to red, green and blue in turn, from each channel's highest bit down.
Level voc_color(Level index) {
  std::array<unsigned, 3> rgb{};
  for (unsigned bit = 0; bit < 8; ++bit) rgb[bit % 3] |= (index >> bit & 1U) << (7 - bit / 3);
  return level_of(rgb[0], rgb[1], rgb[2]);
}

}  // namespace

FoundLevels levels_in(std::span<const MaskSample> samples, bool by_color) {
  FoundLevels found;
  for (const MaskSample& sample : samples) {
    for (const auto& [stored, color] : sample.levels) found.try_emplace(by_color ? color : stored, sample.mask);
  }
  return found;
}

bool palettes_go_by_color(std::span<const MaskSample> samples) {
  std::map<Level, Level> colors;  // by index
  bool differ = false;
  bool has_grey_files = false;
  bool has_color_files = false;
  for (const MaskSample& sample : samples) {
    std::set<Level> own;
    for (const auto& [stored, color] : sample.levels) {
      if (!own.insert(color).second) return false;
      if (sample.has_palette) {
        differ = colors.try_emplace(stored, color).first->second != color || differ;
      } else {
        (is_color(stored) ? has_color_files : has_grey_files) = true;
      }
    }
  }
  const bool are_grey = std::ranges::none_of(colors, [](const auto& entry) { return is_color(entry.second); });
  return differ || has_color_files || (has_grey_files && are_grey);
}

std::optional<Level> voc_outline(std::span<const MaskSample> samples, bool by_color) {
  const FoundLevels colors = levels_in(samples, true);
  if (!colors.contains(voc_color(255))) return std::nullopt;
  if (!by_color) {
    const auto has_outline = [](const MaskSample& sample) {
      return !sample.levels.empty() && sample.levels.back().stored == 255 &&
             sample.levels.back().color == voc_color(255);
    };
    return std::ranges::any_of(samples, has_outline) ? std::optional<Level>(255) : std::nullopt;
  }
  std::size_t shared = 0;
  for (Level index = 0; index < 256; ++index) shared += colors.count(voc_color(index));
  return shared == colors.size() ? std::optional(voc_color(255)) : std::nullopt;
}

std::vector<std::string> voc_classes(std::span<const MaskSample> samples) {
  // Other tools use the palette too, but do not name their files as 2007_000032.
  const auto is_of_voc = [](const MaskSample& sample) {
    return sample.key.size() == 11 && sample.key.starts_with("20") && sample.key[4] == '_' &&
           sample.key.find_first_not_of("0123456789_") == std::string::npos;
  };
  if (!std::ranges::all_of(samples, is_of_voc) || !voc_outline(samples, false)) return {};
  return {"background", "aeroplane", "bicycle",     "bird",  "boat",        "bottle", "bus",
          "car",        "cat",       "chair",       "cow",   "diningtable", "dog",    "horse",
          "motorbike",  "person",    "pottedplant", "sheep", "sofa",        "train",  "tvmonitor"};
}

bool are_evenly_spaced(const FoundLevels& found, Level top) {
  if (found.size() < 2) return false;
  const double step = double(top) / double(found.size() - 1);
  for (double place = 0; const auto& [level, file] : found) {
    if (std::abs(level - step * place++) >= 1) return false;
  }
  return step >= 4;
}

}  // namespace flowrun::read
