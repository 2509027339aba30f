#include "plugins/read/csv/sheet.hpp"

#include <algorithm>
#include <array>
#include <flowrun/error.hpp>
#include <map>
#include <set>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/read/csv/cells.hpp"

namespace flowrun::read {
namespace {

// Where titles and the header can be.
std::span<const Table::Row> top_of(const Table& table) {
  return std::span(table.rows).first(std::min<std::size_t>(table.rows.size(), 30));
}

// Some from all over the table.
std::vector<const Table::Row*> probes_of(const Table& table) {
  std::vector<const Table::Row*> probes;
  for (std::size_t i = 0; i < table.rows.size(); i += table.rows.size() / 500 + 1) probes.push_back(&table.rows[i]);
  return probes;
}

// How surely a heading is that of the images' names, from 0 to 2.
int naming_rank(std::string_view heading) {
  if (is_headed(heading, {"id", "name", "key", "sample", "sampleid"})) return 1;
  std::string word = squeezed(heading);
  for (const std::string_view end : {"s", "id", "index", "number", "name", "path"}) {
    if (word.size() > end.size() && word.ends_with(end)) word.resize(word.size() - end.size());
  }
  return is_headed(word, {"image", "img", "file", "imagefile", "path", "photo", "picture", "f"}) ? 2 : 0;
}

// The columns with the strongest claim to name the images. Numbers may do so by chance, as a row index does.
std::vector<std::size_t> naming_columns(const Table& table, const ImageIndex& images, SplitRole role) {
  const std::vector<const Table::Row*> probes = probes_of(table);
  std::vector<std::pair<std::size_t, int>> claims;  // the images that each names, and how surely
  std::size_t most = 0;
  for (std::size_t column = 0; column < table.width; ++column) {
    std::set<const ImageIndex::File*> named;
    bool has_text = false;
    for (const Table::Row* row : probes) {
      const std::string_view cell = (*row)[column];
      const ImageIndex::File* image = cell.empty() ? nullptr : images.find(cell, role).file;
      if (image != nullptr) named.insert(image);
      has_text = has_text || (image != nullptr && !table.number(cell));
    }
    int rank = 0;
    for (const Table::Row& row : top_of(table)) rank = std::max(rank, naming_rank(row[column]));
    const bool is_thorough = 2 * named.size() >= probes.size() && 2 * table.rows.size() >= images.stems();
    claims.emplace_back(has_text || rank > 0 || is_thorough ? named.size() : 0, rank + (has_text ? 3 : 0));
    most = std::max(most, claims.back().first);
  }
  std::vector<std::size_t> columns;
  for (std::size_t column = 0; column < table.width; ++column) {
    const auto [named, claim] = claims[column];
    if (2 * named <= most || (!columns.empty() && claim < claims[columns[0]].second)) continue;
    if (!columns.empty() && claim > claims[columns[0]].second) columns.clear();
    columns.push_back(column);
  }
  return columns;
}

[[noreturn]] void refuse_rounded_id(const TableFile& file, std::int64_t line, std::string_view cell) {
  throw Refusal(
      formatted("{}:{}: a spreadsheet has rounded the name of an image to {}\n  its digits are lost, so import the "
                "original file again, with this column as text",
                file.path.string(), line, cell));
}

std::optional<std::size_t> numbered_column(const std::string& name, std::size_t width) {
  const double number = parse_number(name).value_or(0);
  if (number < 1 || number > double(width) || number != double(std::size_t(number))) return std::nullopt;
  return std::size_t(number) - 1;
}

// For a column of flags such as `is_valid`: the split of a row that has the flag, and of one that has not.
std::optional<std::array<std::string_view, 2>> flagged_splits(std::string_view heading) {
  if (is_headed(heading, {"isvalid", "isval", "isvalidation"})) return {{"val", "train"}};
  if (is_headed(heading, {"istest"})) return {{"test", "train"}};
  if (is_headed(heading, {"istrain", "istraining", "istrainingimage"})) return {{"train", "test"}};
  return std::nullopt;
}

}  // namespace

bool names_images(const Table& table, const TableFile& file, const ImageIndex& images) {
  if (!naming_columns(table, images, role_of(file.split)).empty()) return true;
  for (std::size_t column = 0; column < table.width; ++column) {
    bool is_of_names = column == 0;
    for (const Table::Row& row : top_of(table)) {
      if (is_of_names && is_rounded_id(row[column])) refuse_rounded_id(file, row.line, row[column]);
      is_of_names = is_of_names || naming_rank(row[column]) > 0;
    }
  }
  return false;
}

Sheet::Sheet(TableFile source, const ImageIndex& index, const std::string& image_key, const std::string& split_key)
    : file(std::move(source)), table(Table::read(file.path)), images(&index) {
  if (table.rows.empty()) refuse(1, "the file is empty", "give it a row for each image");
  find_image_column(image_key);
  if (header == nullptr) find_header();
  take_rows();
  find_split_column(split_key);
  if (split_column) split_by_column(*split_column);
  join_images();
  if (!split_column && split_key != "none") split_by_folders();
}

void Sheet::refuse(std::int64_t line, const std::string& problem, const std::string& remedy) const {
  throw Refusal(formatted("{}:{}: {}\n  {}", file.path.string(), line, problem, remedy));
}

std::optional<std::size_t> Sheet::find_column(const std::string& name) const {
  auto found = std::ranges::find(headings, name);
  if (found == headings.end()) {
    found = std::ranges::find(headings, lower(name), [](const std::string& heading) { return lower(heading); });
  }
  if (found == headings.end() || name.empty()) return numbered_column(name, table.width);
  if (std::ranges::count(headings, *found) > 1) {
    refuse(header->line, formatted("two columns are headed \"{}\"", *found), "rename one of them");
  }
  return std::size_t(found - headings.begin());
}

std::size_t Sheet::column(const std::string& name) const {
  if (const std::optional<std::size_t> found = find_column(name)) return *found;
  refuse((header != nullptr ? *header : table.rows[0]).line, formatted("there is no column \"{}\"", name),
         header != nullptr ? did_you_mean(name, headings) + "its headings are: " + join_some(headings, 30)
                           : formatted("it has no header, so give the column's number, from 1 to {}", table.width));
}

std::string Sheet::name_of(std::size_t column) const {
  if (!is_utf8(headings[column])) {
    refuse(header->line, "a heading is not in UTF-8, but in an encoding such as Windows-1252",
           "save the file as \"CSV UTF-8\"");
  }
  return headings[column].empty() ? std::to_string(column + 1) : headings[column];
}

void Sheet::find_image_column(const std::string& key) {
  if (!key.empty()) {
    const std::optional<std::size_t> number = numbered_column(key, table.width);
    image_column = number.value_or(0);
    if (number) return;
    for (const Table::Row& row : top_of(table)) {
      const auto found = std::ranges::find(row.cells, lower(key), [](std::string_view cell) { return lower(cell); });
      if (found == row.cells.end() || row.cells.size() < 2) continue;
      header = &row;
      image_column = std::size_t(found - row.cells.begin());
      return;
    }
    refuse(table.rows[0].line, formatted("there is no column \"{}\"", key),
           "set `image_column` to a heading, or to the column's number from 1");
  }
  const SplitRole role = role_of(file.split);
  const std::vector<std::size_t> columns = naming_columns(table, *images, role);
  if (columns.empty()) {
    names_images(table, file, *images);
    refuse(table.rows[0].line,
           formatted("no column names the images in {}, such as {}", images->folder().string(), images->files()[0].key),
           "set `images` to their folder, or `image_column` to the column of their names");
  }
  // Of columns that agree, the one with the longest names leaves the least doubt.
  image_column = *std::ranges::max_element(columns, {}, [&](std::size_t one) { return table.rows.back()[one].size(); });
  for (const Table::Row* row : probes_of(table)) {
    const ImageIndex::Match own = images->find((*row)[image_column], role);
    for (const std::size_t other : columns) {
      const ImageIndex::Match match = images->find((*row)[other], role);
      if (own.file == nullptr || match.file == nullptr || match.rival != nullptr || match.file == own.file) continue;
      refuse(row->line,
             formatted("both column {} and column {} could name the images", std::min(image_column, other) + 1,
                       std::max(image_column, other) + 1),
             "set `image_column` to the right one");
    }
  }
}

// Above the first row with an image, there may be titles, the header, and rows whose images are missing.
void Sheet::find_header() {
  const std::vector<const Table::Row*> probes = probes_of(table);
  const auto looks_like_data = [&](const Table::Row& row) {
    if (row[image_column].find_first_of("0123456789./\\") != std::string_view::npos) return true;
    const std::size_t last = row.cells.size() - 1;
    const auto repeats = [&](const Table::Row* other) { return other != &row && (*other)[last] == row[last]; };
    return last != image_column && (table.number(row[last]) || std::ranges::any_of(probes, repeats));
  };
  const auto filled = [](const Table::Row& row) { return std::ssize(row.cells) - std::ranges::count(row.cells, ""); };
  bool is_sure = false;
  for (const Table::Row& row : top_of(table)) {
    const bool heads_names = naming_rank(row[image_column]) > 0;
    if (!heads_names && images->find(row[image_column], role_of(file.split)).file != nullptr) {
      if (filled(row) > 1) return;
      continue;
    }
    if (filled(row) < std::min<std::int64_t>(2, std::int64_t(table.width))) continue;
    if (heads_names || (!is_sure && !looks_like_data(row) && (header == nullptr || filled(row) >= filled(*header)))) {
      header = &row;
    }
    is_sure = is_sure || heads_names;
  }
}

void Sheet::take_rows() {
  headings.resize(table.width);
  if (header != nullptr) std::ranges::copy(header->cells, headings.begin());
  rows.reserve(table.rows.size());
  for (const Table::Row& row : table.rows) {
    // Files that were joined repeat their header.
    if (header != nullptr && (&row <= header || std::ranges::equal(row.cells, header->cells))) continue;
    if (header != nullptr && row.cells.size() > header->cells.size()) {
      refuse(row.line,
             formatted("it has {} cells, and the header in line {} has {}", row.cells.size(), header->line,
                       header->cells.size()),
             "head every column, and put quotes around a cell that has a decimal comma or several labels");
    }
    rows.push_back({&row});
  }
  if (rows.empty()) refuse(table.rows[0].line, "the file has only a header", "give it a row for each image");
}

void Sheet::find_split_column(const std::string& key) {
  if (!key.empty()) {
    if (key != "none") split_column = column(key);
    return;
  }
  for (std::size_t other = 0; other < table.width; ++other) {
    if (other == image_column) continue;
    std::set<std::string_view> values;
    for (std::size_t i = 0; i < rows.size() && values.size() <= 8; ++i) values.insert(rows[i][other]);
    values.erase("");
    const bool has_roles = std::ranges::count(values, SplitRole::none, role_of) == 0 && values.size() < 8 &&
                           std::ranges::count(values, SplitRole::train, role_of) > 0;
    const bool is_named = is_headed(headings[other], {"split", "partition"}) || flagged_splits(headings[other]);
    if (values.empty() || (!has_roles && !is_named)) continue;
    if (split_column) {
      refuse(rows[0].line(),
             formatted(R"(both "{}" and "{}" could give the split)", name_of(*split_column), name_of(other)),
             "set `split_column` to one of them, or to \"none\"");
    }
    split_column = other;
  }
}

void Sheet::split_by_column(std::size_t column) {
  const auto flagged = flagged_splits(headings[column]);
  std::map<std::string, std::string_view> spellings;
  for (Row& row : rows) {
    const std::string_view cell = without_zero_fraction(row[column]);
    if (const std::optional<bool> flag = flagged ? flag_in(cell) : std::nullopt; flagged && flag) {
      row.split = (*flagged)[*flag ? 0 : 1];
    } else if (!is_missing(cell)) {
      row.split = spellings.try_emplace(lower(cell), cell).first->second;
    }
  }
}

void Sheet::join_images() {
  std::map<std::string_view, SplitRole> roles{{"", role_of(file.split)}};
  bool has_any = false;
  for (Row& row : rows) {
    if (!roles.contains(row.split)) roles[row.split] = role_of(row.split);
    const std::string_view name = row[image_column];
    const auto [image, rival] = images->find(name, roles[row.split]);
    if (rival != nullptr) {
      refuse(row.line(), formatted("\"{}\" could be {} or {}", name, image->key, rival->key),
             image->folder() != rival->folder()         ? "set `images` to the right folder, or write the paths"
             : image->extension() != rival->extension() ? "set `extension` to that of the right one"
                                                        : "write the file's name exactly");
    }
    if (image == nullptr && is_rounded_id(name)) refuse_rounded_id(file, row.line(), name);
    if (image == nullptr && !is_utf8(name)) {
      refuse(row.line(), "the name of an image is not in UTF-8, but in an encoding such as Windows-1252",
             "save the file as \"CSV UTF-8\"");
    }
    row.image = image;
    has_any = has_any || image != nullptr;
  }
  if (has_any) return;
  refuse(rows[0].line(),
         formatted("none of its images is in {}, such as \"{}\"", images->folder().string(), rows[0][image_column]),
         "set `images` to their folder, or `image_column` to the column of their names");
}

// Only if all images lie in such folders, since a class may be called "train" too. A table that is one split's keeps
// all its rows.
void Sheet::split_by_folders() {
  if (role_of(file.split) != SplitRole::none) return;
  std::set<SplitRole> roles;
  for (const Row& row : rows) {
    if (row.image != nullptr) roles.insert(row.image->role);
  }
  if (roles.size() < 2 || roles.contains(SplitRole::none)) return;
  for (Row& row : rows) {
    if (row.image != nullptr) row.split = row.image->split_folder();
  }
}

}  // namespace flowrun::read
