// A CSV file as spreadsheets save it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace flowrun::read {

// Its cells are views of one buffer, which stays in place when the table moves.
class Table {
 public:
  struct Row {
    std::int64_t line = 0;
    std::span<const std::string_view> cells;  // trimmed, and up to the last that is not empty

    std::string_view operator[](std::size_t column) const { return column < cells.size() ? cells[column] : ""; }
  };

  // Cells end at what a first line such as `sep=;` names. Otherwise they end at commas, semicolons, tabs or bars,
  // whichever gives most rows the same number of them.
  static Table read(const std::filesystem::path& file);

  Table(Table&&) = default;
  Table& operator=(Table&&) = default;

  // None for "1,250" or "1.250" if the table does not show that this mark is the decimal one.
  std::optional<double> number(std::string_view cell) const;

  // True for "1.250" between semicolons, unless another number shows that points are decimal. `number` gives 1.25.
  bool may_be_thousands(std::string_view cell) const;

  std::vector<Row> rows;  // without the empty ones
  std::size_t width = 0;  // of the longest
  char separator = ',';

 private:
  Table(std::string_view text, char mark, std::int64_t first_line);

  std::vector<char> text_;
  std::vector<std::string_view> cells_;
  double regularity_ = 0;            // the share of rows that have the commonest number of cells above one
  std::int64_t unclosed_quote_ = 0;  // the line at which `rows` break off for that reason
  bool decimal_comma_ = false;       // if one of its numbers proves that
  bool decimal_point_ = false;       // likewise; only looked for between semicolons
};

}  // namespace flowrun::read
