// Which columns of a table say what. Whatever could be read in two ways is refused.
#pragma once

#include <string>
#include <vector>

#include "plugins/read/csv/sheet.hpp"

namespace flowrun::read {

// As a graph names them. Only one of the three lists has any.
struct Columns {
  std::vector<std::string> of_class;
  std::vector<std::string> of_labels;
  std::vector<std::string> of_targets;
  std::string separator;  // between the labels in one cell; empty for columns of flags
  std::string group;

  const std::vector<std::string>& learnt() const {
    return !of_class.empty() ? of_class : !of_labels.empty() ? of_labels : of_targets;
  }

  // As in: the class is in "dx"
  std::string text() const;
};

// Fills in what `given` leaves open.
Columns decide_columns(const Sheet& sheet, Columns given);

// Whether each image lies in a folder that is called as its cell.
bool repeats_folders(const Sheet& sheet, std::size_t column);

}  // namespace flowrun::read
