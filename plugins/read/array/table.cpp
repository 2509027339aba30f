#include "plugins/read/array/table.hpp"

#include <algorithm>
#include <boost/spirit/home/x3.hpp>
#include <flowrun/error.hpp>
#include <map>
#include <utility>

#include "formats/encoding.hpp"
#include "formats/files.hpp"
#include "formats/formatted.hpp"
#include "formats/text.hpp"

namespace flowrun::read {
namespace {

namespace x3 = boost::spirit::x3;

// ="007" is how exporters keep a spreadsheet from making a number of a cell.
const auto opening_quote = *x3::lit(' ') >> -x3::lit('=') >> x3::lit('"');

// Takes the quotes out in place, and counts the line ends between them.
std::string_view contents_of_cell(char* at, char* end, std::int64_t& line) {
  char* const start = at;
  if (!x3::parse(at, end, opening_quote)) return trim({start, end});
  char* inside = at;
  x3::parse(inside, end, *(x3::eol[([&] { ++line; })] | x3::char_));
  char* kept = start;
  for (bool is_open = true; at != end; ++at) {
    if (is_open && *at == '"') {
      is_open = at + 1 != end && at[1] == '"';
      if (!is_open) continue;
      ++at;
    }
    *kept++ = *at;
  }
  return trim({start, kept});
}

bool may_group_thousands(std::string_view cell, char mark) {
  cell.remove_prefix(std::min(cell.size(), cell.find_first_of("0123456789")));
  const std::size_t at = cell.find(mark);
  return at >= 1 && at <= 3 && cell.size() == at + 4 && cell[0] != '0' &&
         cell.find_first_not_of("0123456789", at + 1) == std::string_view::npos;
}

bool shows_decimal(std::span<const std::string_view> cells, char mark) {
  return std::ranges::any_of(cells, [mark](std::string_view cell) {
    if (cell.find(mark) == std::string_view::npos || may_group_thousands(cell, mark)) return false;
    std::string with_point(cell);
    std::ranges::replace(with_point, mark, '.');
    return parse_number(with_point).has_value();
  });
}

std::string text_of_table(const std::filesystem::path& file) {
  std::string bytes = read_file(file);
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\xD0\xCF\x11\xE0")) {
    throw Refusal(formatted(
        "{} is a workbook or an archive, and no text\n  open it in the spreadsheet, and save it as \"CSV UTF-8\"",
        printable(file.string())));
  }
  return text_of_file(file, std::move(bytes));
}

}  // namespace

// RFC 4180, with any line ends. As spreadsheets do, it takes a quote within a cell or text after one as it comes.
Table::Table(std::string_view text, char mark, std::int64_t first_line)
    : separator(mark), text_(text.begin(), text.end()) {
  const auto quote = x3::lit('"');
  const auto quoted = opening_quote >> *(~x3::char_('"') | (quote >> quote)) >> quote;
  const auto cell = (quoted | !opening_quote) >> *(x3::char_ - mark - x3::eol);

  std::vector<std::size_t> ends;
  std::map<std::size_t, std::int64_t> counts;  // of rows, by their cells
  char* at = text_.data();
  char* const end = at + text_.size();
  for (std::int64_t line = first_line; at != end; ++line) {
    const Row row{line};
    const std::size_t first = cells_.size();
    do {
      char* const start = at;
      if (!x3::parse(at, end, cell)) unclosed_quote_ = row.line;
      if (unclosed_quote_ == 0) cells_.push_back(contents_of_cell(start, at, line));
    } while (unclosed_quote_ == 0 && x3::parse(at, end, x3::lit(mark)));
    if (unclosed_quote_ > 0) break;
    x3::parse(at, end, x3::eol);
    const std::size_t written = cells_.size() - first;
    while (cells_.size() > first && cells_.back().empty()) cells_.pop_back();
    if (cells_.size() == first) continue;
    if (written > 1) ++counts[written];
    width = std::max(width, cells_.size() - first);
    rows.push_back(row);
    ends.push_back(cells_.size());
  }
  for (std::size_t i = 0, first = 0; i < rows.size(); first = ends[i++]) {
    rows[i].cells = std::span(cells_).subspan(first, ends[i] - first);
  }
  for (const auto& [cells, count] : counts) regularity_ = std::max(regularity_, double(count) / double(rows.size()));
}

Table Table::read(const std::filesystem::path& file) {
  const std::string whole = text_of_table(file);
  std::string_view text = whole;
  char mark = ',';
  const char* after = text.begin();
  const bool is_named = x3::parse(
      after, text.end(),
      -x3::lit('"') >> x3::no_case["sep="] >> x3::char_(",;\t|") >> x3::omit[*x3::char_("\",;\t")] >> x3::eol, mark);
  if (is_named) {
    text = {after, text.end()};
  } else {
    mark = ',';
    const auto regularity = [&](char other) { return Table(text.substr(0, 1U << 18U), other, 1).regularity_; };
    // Decimal commas can make commas look as regular as the true separator, and so can bars between labels.
    double best = regularity(',');
    for (const char other : {'|', ';', '\t'}) {
      if (const double own = regularity(other); own > 0.5 && (other == '|' ? own > best : own >= best)) {
        best = own;
        mark = other;
      }
    }
  }
  Table table(text, mark, is_named ? 2 : 1);
  if (table.unclosed_quote_ > 0) {
    throw Refusal(formatted("{}:{}: a cell starts with a quote that is never closed\n  close it, or remove it",
                            file.string(), table.unclosed_quote_));
  }
  if (table.width > 100'000 || table.width * table.rows.size() > 1'000'000'000) {
    throw Refusal(formatted("{} is no table of labels: a row has {} cells", file.string(), table.width));
  }
  table.decimal_comma_ = shows_decimal(table.cells_, ',');
  table.decimal_point_ = mark == ';' && shows_decimal(table.cells_, '.');
  return table;
}

std::optional<double> Table::number(std::string_view cell) const {
  if (may_group_thousands(cell, decimal_comma_ ? '.' : ',')) return std::nullopt;
  std::string plain(cell);
  std::ranges::replace(plain, ',', '.');
  if (plain.starts_with("\u2212")) plain.replace(0, 3, "-");
  if (plain.starts_with('+')) plain.erase(0, 1);
  return parse_number(plain);
}

bool Table::may_be_thousands(std::string_view cell) const {
  return separator == ';' && !decimal_point_ && may_group_thousands(cell, '.');
}

}  // namespace flowrun::read
