#include "plugins/read/csv/row_labels.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "formats/formatted.hpp"
#include "plugins/read/csv/cells.hpp"

namespace flowrun::read {

RowLabels::RowLabels(const Sheet& sheet, const Columns& columns)
    : sheet_(sheet),
      keys_(columns),
      has_flags_(columns.of_class.size() > 1 || (!columns.of_labels.empty() && columns.separator.empty())) {
  for (const std::string& name : columns.learnt()) {
    columns_.push_back(sheet.column(name));
    names_.push_back(sheet.name_of(columns_.back()));
  }
  for (std::size_t i = 0; i < sheet.rows.size() && has_flags_ && !has_zeros_; ++i) {
    for (const std::size_t column : columns_) {
      const std::string_view cell = sheet.rows[i][column];
      has_zeros_ = has_zeros_ || !flag_in(cell).value_or(true);
      has_minus_ones_ = has_minus_ones_ || without_zero_fraction(cell) == "-1";
    }
  }
}

std::vector<std::string_view> RowLabels::headings() const { return {names_.begin(), names_.end()}; }

bool RowLabels::is_filled(const Sheet::Row& row) const {
  return std::ranges::any_of(columns_, [&](std::size_t column) { return !is_missing(row[column]); });
}

void RowLabels::read_flag(std::string_view cell, std::size_t column, RowLabel& label) const {
  if (const std::optional<bool> flag = flag_in(cell)) {
    if (*flag) label.names.emplace_back(names_[column]);
  } else if (has_zeros_ || without_zero_fraction(cell) != "-1") {
    label.fault = formatted("\"{}\" has \"{}\", which is neither yes nor no\n  write 1 or 0, or leave the column out",
                            names_[column], cell);
  }
}

void RowLabels::read_number(std::string_view cell, RowLabel& label) const {
  const std::optional<double> number = sheet_.table.number(cell);
  if (number && std::abs(*number) <= std::numeric_limits<float>::max() && !sheet_.table.may_be_thousands(cell)) {
    label.numbers.push_back(float(*number));
    return;
  }
  label.fault = formatted(
      "\"{}\" is not a plain number, or its mark could group thousands\n  write numbers with a decimal point and "
      "without units or grouping, and put commas between the cells",
      cell);
}

RowLabel RowLabels::of(const Sheet::Row& row) const {
  RowLabel label;
  const bool blank_means_no = has_flags_ ? !has_zeros_ && !has_minus_ones_ : !keys_.separator.empty();
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const std::string_view cell = row[columns_[i]];
    if (is_missing(cell)) {
      if (!cell.empty() || !blank_means_no) label.gap = names_[i];
    } else if (has_flags_) {
      read_flag(cell, i, label);
    } else if (!keys_.of_targets.empty()) {
      read_number(cell, label);
    } else {
      label.names =
          keys_.separator.empty() ? std::vector{without_zero_fraction(cell)} : names_in(cell, keys_.separator);
    }
  }
  if (label.is_usable() && !keys_.of_class.empty() && label.names.size() != 1) {
    label.fault = formatted("it has {} of the classes\n  give each image one, or name the columns in `label_columns`",
                            label.names.size());
  }
  return label;
}

}  // namespace flowrun::read
