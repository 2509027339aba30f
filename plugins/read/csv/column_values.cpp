#include "plugins/read/csv/column_values.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "plugins/read/csv/cells.hpp"

namespace flowrun::read {

bool holds_flags(const Sheet& sheet, std::size_t column) {
  return std::ranges::all_of(sheet.rows, [&](const Sheet::Row& row) {
    const std::string_view cell = row[column];
    return row.image == nullptr || flag_in(cell) || is_missing(cell) || without_zero_fraction(cell) == "-1";
  });
}

ColumnValues::ColumnValues(const Sheet& sheet, std::size_t column) {
  for (const Sheet::Row& row : sheet.rows) {
    const std::string_view cell = without_zero_fraction(row[column]);
    if (row.image == nullptr || is_missing(cell)) continue;
    ++cells;
    if (!distinct.try_emplace(cell, &row).second) continue;
    const std::optional<double> number = sheet.table.number(cell);
    if (!number) {
      if (text == nullptr) text = &row;
      continue;
    }
    has_fractions = has_fractions || *number != std::floor(*number);
    least = numbers == 0 ? *number : std::min(least, *number);
    greatest = numbers == 0 ? *number : std::max(greatest, *number);
    ++numbers;
  }
}

ColumnValues::Parts ColumnValues::parts(std::string_view separator) const {
  Parts result;
  std::map<std::string, std::string> homes;  // by part, the first cell that has it
  std::set<std::string> alone;
  std::set<std::string> in_company;
  for (const auto& [cell, row] : distinct) {
    const std::vector<std::string_view> names = names_in(cell, separator);
    if (names.size() > 1 && (result.example == nullptr || row < result.example)) result.example = row;
    const std::string whole = folded_name(cell);
    for (const std::string_view name : names) {
      const auto home = homes.try_emplace(folded_name(name), whole).first;
      result.recur = result.recur || home->second != whole;
      (names.size() > 1 ? in_company : alone).insert(home->first);
    }
  }
  result.stand_alone = std::ranges::any_of(alone, [&](const std::string& name) { return in_company.contains(name); });
  return result;
}

}  // namespace flowrun::read
