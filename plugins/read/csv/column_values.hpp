// What the cells of a column are like, in the rows whose images are there.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "plugins/read/csv/sheet.hpp"

namespace flowrun::read {

// Whether it has only cells such as 0, 1 and TRUE, or -1, or none.
bool holds_flags(const Sheet& sheet, std::size_t column);

struct ColumnValues {
  // How the cells look when they are cut at a separator.
  struct Parts {
    const Sheet::Row* example = nullptr;  // with several parts, if there is one
    bool recur = false;                   // a part is in different cells
    bool stand_alone = false;             // a part of one cell is the whole of another
  };

  ColumnValues(const Sheet& sheet, std::size_t column);

  Parts parts(std::string_view separator) const;

  std::map<std::string_view, const Sheet::Row*> distinct;  // with the first row of each
  std::size_t cells = 0;                                   // that are not missing
  std::size_t numbers = 0;                                 // of the distinct ones
  const Sheet::Row* text = nullptr;                        // a row with no number
  bool has_fractions = false;
  double least = 0;
  double greatest = 0;
};

}  // namespace flowrun::read
