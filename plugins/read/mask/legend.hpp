// Which class each level of a data set's masks stands for.
#pragma once

#include <flowrun/schema.hpp>

#include "plugins/read/mask/inventory.hpp"

namespace flowrun::read {

struct LegendKeys {
  std::vector<std::string> classes;
  std::vector<int> levels;
  std::vector<Color> colors;
  std::optional<std::vector<int>> ignore;
  std::vector<Color> ignore_colors;
  std::string palette = "auto";

  void add_to(Schema& schema);

  // Otherwise the legend depends on the masks of all splits.
  bool lists_levels() const { return !levels.empty() || !colors.empty(); }
};

struct Legend {
  std::vector<Level> levels;
  std::vector<std::string> names;  // one for each level; equal ones are one class
  std::vector<Level> ignored;
  bool by_color = false;  // whether a palette's colours are the levels, or its indexes
  std::vector<std::string> notes;

  // It takes names from a file in the first of `folders` that has one.
  Legend(const LegendKeys& keys, std::span<const MaskSample> samples, std::span<const std::filesystem::path> folders);

  bool is_colored() const;

  // As a graph has it: one number, or three.
  Value written(Level level) const;
  std::string spelt(Level level) const;
};

}  // namespace flowrun::read
