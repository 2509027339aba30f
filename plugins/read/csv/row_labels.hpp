// What a row says of its image.
#pragma once

#include <string>
#include <vector>

#include "plugins/read/csv/columns.hpp"

namespace flowrun::read {

struct RowLabel {
  std::vector<std::string_view> names;  // of classes; valid while the RowLabels is
  std::vector<float> numbers;
  std::string gap;    // the column in which nothing is known, if there is one
  std::string fault;  // with its remedy

  bool is_usable() const { return gap.empty() && fault.empty(); }
};

class RowLabels {
 public:
  RowLabels(const Sheet& sheet, const Columns& columns);

  RowLabel of(const Sheet::Row& row) const;

  // Whether any of its cells has something in it.
  bool is_filled(const Sheet::Row& row) const;

  // The classes that flags stand for, or the targets.
  std::vector<std::string_view> headings() const;
  bool has_flags() const { return has_flags_; }

 private:
  void read_flag(std::string_view cell, std::size_t column, RowLabel& label) const;
  void read_number(std::string_view cell, RowLabel& label) const;

  const Sheet& sheet_;
  const Columns& keys_;
  std::vector<std::size_t> columns_;
  std::vector<std::string> names_;  // of those
  bool has_flags_;
  // How flags say "no". Beside 0, a gap or -1 means "not known".
  bool has_zeros_ = false;
  bool has_minus_ones_ = false;
};

}  // namespace flowrun::read
