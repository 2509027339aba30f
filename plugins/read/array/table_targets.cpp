// Which row of a CSV file is its header, which column names the samples, and which are the targets. Whatever could be
// read in two ways is refused.
#include <algorithm>
#include <set>
#include <utility>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/read/array/table.hpp"
#include "plugins/read/array/targets.hpp"

namespace flowrun::read {
namespace {

bool is_among(std::string_view cell, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, lower(cell)) > 0;
}

bool heads_names(std::string heading) {
  std::erase_if(heading, [](char letter) { return letter == ' ' || letter == '_' || letter == '-'; });
  return is_among(heading,
                  {"id", "name", "file", "filename", "fileid", "path", "sample", "sampleid", "samplename", "key"});
}

class TableLabels {
 public:
  explicit TableLabels(const TargetRequest& request) : request_(request), table_(Table::read(request.source)) {
    if (table_.rows.empty()) refuse(1, "the file is empty", "give it a row for each sample");
    find_header();
    find_name_column();
    check_widths();
    choose_columns();
  }

  Targets join_to_samples(Setup& setup) const {
    const SampleNames& samples = request_.samples;
    Targets targets{{}, std::vector<Targets::Row>(samples.files().size())};
    for (const std::size_t column : columns_) {
      if (header_ != nullptr) targets.names.push_back(heading(column));
    }
    std::vector<std::size_t> in_order;
    if (!name_column_) {
      in_order = samples.join_in_order(std::ssize(rows_), counted(std::ssize(rows_), "row"), request_.order, setup);
    }
    std::vector<std::int64_t> lines(targets.rows.size());
    for (const Table::Row& row : rows_) {
      const std::string name(name_column_ ? row[*name_column_] : "");
      const auto sample = name_column_ ? samples.find(name) : in_order[std::size_t(&row - rows_.data())];
      if (!sample) {
        samples.report_stray(setup.node, request_.source.string(), row.line, name);
        continue;
      }
      samples.require_unique(name, *sample);
      const Targets::Row values = values_of(row);
      if (const std::int64_t earlier = std::exchange(lines[*sample], row.line);
          earlier > 0 && targets.rows[*sample].values != values.values) {
        refuse(row.line, formatted("line {} has another label for {}", earlier, samples.files()[*sample]),
               "keep one of them");
      }
      targets.rows[*sample] = values;
    }
    return targets;
  }

 private:
  [[noreturn]] void refuse(std::int64_t line, const std::string& problem, const std::string& remedy) const {
    throw Refusal(formatted("{}:{}: {}\n  {}", request_.source.string(), line, problem, remedy));
  }

  [[noreturn]] void refuse_name(std::size_t column) const {
    refuse(rows_[0].line,
           formatted("\"{}\" is not the name of a sample, such as {}", rows_[0][column],
                     std::filesystem::path(request_.samples.files()[0]).stem().string()),
           "name the samples as their files are called");
  }

  std::size_t width() const { return table_.width; }
  std::string heading(std::size_t column) const { return std::string(header_ != nullptr ? (*header_)[column] : ""); }
  std::optional<std::size_t> sample_of(std::string_view cell) const { return request_.samples.find(std::string(cell)); }
  bool is_number(std::string_view cell) const { return table_.number(cell).has_value(); }

  // Of the rows above the data, it is the first of the fullest: titles come before it, and units after.
  void find_header() {
    const auto first = std::ranges::find_if(table_.rows, [&](const Table::Row& row) {
      return std::ranges::any_of(row.cells, [&](std::string_view cell) { return is_number(cell) || sample_of(cell); });
    });
    if (first == table_.rows.end()) {
      refuse(table_.rows[0].line, "no row has a number", "give each a sample's name and its targets");
    }
    rows_ = std::span(first, table_.rows.end());
    if (first == table_.rows.begin()) return;
    header_ = &*std::ranges::min_element(table_.rows.begin(), first, {}, [](const Table::Row& row) {
      return std::ranges::count(row.cells, "") - std::ssize(row.cells);
    });
  }

  // 0 for a column that does not name the samples. Numbers that happen to, such as a row index, count least.
  int claim_of(std::size_t column) const {
    std::set<std::size_t> named;
    bool has_text = false;
    for (const Table::Row& row : rows_) {
      const std::optional<std::size_t> sample = sample_of(row[column]);
      if (sample) named.insert(*sample);
      has_text = has_text || (sample && !is_number(row[column]));
    }
    if (named.empty() || width() == 1) return 0;
    if (has_text) return 4;
    if (heads_names(heading(column))) return 3;
    const bool is_index = header_ != nullptr && (heading(column).empty() || is_among(heading(column), {"index"}));
    return named.size() < rows_.size() ? 0 : is_index ? 1 : 2;
  }

  void find_name_column() {
    int strongest = 0;
    std::optional<std::size_t> rival;
    for (std::size_t column = 0; column < width(); ++column) {
      const int claim = claim_of(column);
      const auto agrees = [&](const Table::Row& row) {
        return sample_of(row[column]) == sample_of(row[name_column_.value()]);
      };
      if (claim > 0 && claim == strongest && !std::ranges::all_of(rows_, agrees)) rival = column;
      if (claim <= strongest) continue;
      strongest = claim;
      name_column_ = column;
      rival.reset();
    }
    if (rival) {
      refuse(rows_[0].line,
             formatted("both column {} and column {} could name the samples", name_column_.value() + 1, *rival + 1),
             "head the right one `name`");
    }
    for (std::size_t column = 0; column < width() && strongest < 3; ++column) {
      if (heads_names(heading(column))) refuse_name(column);
    }
  }

  // Among commas, decimal commas make more cells than there are headings.
  void check_widths() {
    if (header_ == nullptr) return;
    if (header_->cells.size() == 1 && width() > 1 && (name_column_ || table_.separator != ',')) {
      header_ = nullptr;  // a title
      return;
    }
    const auto wide =
        std::ranges::find_if(rows_, [&](const Table::Row& row) { return row.cells.size() > header_->cells.size(); });
    if (wide == rows_.end()) return;
    refuse(wide->line,
           formatted("it has {} cells, and the header in line {} has {}", wide->cells.size(), header_->line,
                     header_->cells.size()),
           "head every column; with decimal commas, put semicolons between the cells, or use points");
  }

  bool holds_numbers(std::size_t column) const {
    std::int64_t balance = 0;
    for (const Table::Row& row : rows_) {
      const std::string_view cell = row[column];
      if (!is_among(cell, {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"})) {
        balance += starts_as_number(cell) ? 1 : -1;
      }
    }
    return balance > 0;
  }

  bool starts_as_number(std::string_view cell) const {
    return is_number(cell) || cell.find_first_not_of("+-$(") == cell.find_first_of("0123456789");
  }

  // Unless they are named: those of numbers, but for an index.
  void choose_columns() {
    std::vector<std::string> headings;
    for (std::size_t column = 0; column < width() && header_ != nullptr; ++column) headings.push_back(heading(column));
    for (const std::string& name : request_.columns) {
      const auto found = std::ranges::find(headings, lower(name), [](const std::string& text) { return lower(text); });
      if (found == headings.end()) {
        refuse(table_.rows[0].line, formatted("there is no column \"{}\"", name),
               did_you_mean(name, headings) + "its headings are: " + (headings.empty() ? "none" : join(headings)));
      }
      columns_.push_back(std::size_t(found - headings.begin()));
    }
    for (std::size_t column = 0; column < width(); ++column) {
      const bool is_numeric = holds_numbers(column);
      if (!is_numeric && !name_column_ && !rows_[0][column].empty()) refuse_name(column);
      const bool is_index =
          header_ != nullptr && (is_among(heading(column), {"", "index"}) || heads_names(heading(column)));
      if (request_.columns.empty() && is_numeric && column != name_column_ && !is_index) columns_.push_back(column);
    }
    if (columns_.empty()) refuse(rows_[0].line, "no column holds numbers", "give each row its targets");
    for (const std::size_t column : columns_) {
      if (header_ != nullptr && std::ranges::count(headings, heading(column)) > 1) {
        refuse(header_->line, formatted("two columns are headed \"{}\"", heading(column)), "rename one of them");
      }
    }
  }

  Targets::Row values_of(const Table::Row& row) const {
    Targets::Row result;
    for (const std::size_t column : columns_) {
      const std::string_view cell = row[column];
      const std::optional<double> number = table_.number(cell);
      if (!number && !cell.empty() && cell != "-" && starts_as_number(cell)) {
        refuse(row.line, formatted("\"{}\" is not a plain number", cell),
               "write numbers with a decimal point, and without units or grouping; or name other columns in "
               "`target_columns`");
      }
      if (!number) {
        return {{}, formatted("its label, {}:{}: \"{}\" is not a number", request_.source.string(), row.line, cell)};
      }
      result.values.push_back(float(std::clamp(*number, -1e38, 1e38)));
    }
    return result;
  }

  const TargetRequest& request_;
  const Table table_;
  std::span<const Table::Row> rows_;  // of data
  const Table::Row* header_ = nullptr;
  std::optional<std::size_t> name_column_;
  std::vector<std::size_t> columns_;
};

}  // namespace

Targets read_table_targets(const TargetRequest& request, Setup& setup) {
  return TableLabels(request).join_to_samples(setup);
}

}  // namespace flowrun::read
