#include "plugins/read/csv/layout.hpp"

#include <algorithm>
#include <flowrun/storage.hpp>
#include <set>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/read/csv/cells.hpp"
#include "plugins/read/csv/row_labels.hpp"
#include "plugins/read/folder.hpp"

namespace flowrun::read {
namespace {

TableFile table_file(const std::filesystem::path& path, const std::filesystem::path& root) {
  const std::string stem = path.stem().string();
  const std::string folder = path.parent_path() / "" == root / "" ? "" : path.parent_path().filename().string();
  return {path, role_of(stem) == SplitRole::none && role_of(folder) != SplitRole::none ? folder : stem};
}

bool is_for_training(const TableFile& file) {
  return role_of(file.split) == SplitRole::train || role_of(file.split) == SplitRole::trainval;
}

[[noreturn]] void refuse_tables(const std::vector<TableFile>& tables) {
  std::vector<std::string> paths;
  paths.reserve(tables.size());
  for (const TableFile& file : tables) paths.push_back(file.path.string());
  throw Refusal(formatted("the labels could be in any of {}\n  name one in `table`", join_some(paths)));
}

bool may_label(const TableFile& file, const TableKeys& keys, const ImageIndex& images) {
  if (squeezed(file.path.stem().string()).find("submission") != std::string::npos) return false;
  const Table table = Table::read(file.path);
  if (table.width < 2) return false;
  if (names_images(table, file, images)) return true;
  return !keys.image_column.empty() && std::ranges::count(table.rows[0].cells, keys.image_column) > 0;
}

}  // namespace

std::vector<TableFile> list_tables(const std::filesystem::path& root) {
  std::vector<std::filesystem::path> places = list_folders(root);
  std::erase_if(places, [](const std::filesystem::path& folder) {
    const std::string name = folder.filename().string();
    return role_of(name) == SplitRole::none &&
           !is_headed(name, {"annotations", "labels", "meta", "metadata", "csv", "splits", "images"});
  });
  places.insert(places.begin(), root);
  std::vector<TableFile> tables;
  for (const std::filesystem::path& place : places) {
    for (const auto& [stem, paths] : list_files(place, {".csv", ".tsv"})) {
      for (const std::string& path : paths) tables.push_back(table_file(path, root));
    }
  }
  return tables;
}

std::string advice_on_workbook(const std::filesystem::path& root) {
  const FilesByStem books = list_files(root, {".xlsx", ".xlsm", ".xls", ".ods", ".numbers"});
  if (books.empty()) return "";
  return formatted("{} is a workbook\n  open it in the spreadsheet, and save it as \"CSV UTF-8\"",
                   books.begin()->second[0]);
}

std::vector<TableFile> find_tables(const std::filesystem::path& root, const TableKeys& keys, const ImageIndex& images) {
  if (!keys.table.empty()) {
    const std::filesystem::path path = root / keys.table;
    if (storage::is_file(path)) return {table_file(path, root)};
    throw Refusal(formatted("there is no file {}\n  `table` names one as seen from `root`", path.string()));
  }
  std::vector<TableFile> tables = list_tables(root);
  std::erase_if(tables, [&](const TableFile& file) { return !may_label(file, keys, images); });
  // One for validation that cannot be used must be refused, and not passed over.
  for (const TableFile& file : tables.empty() ? std::vector<TableFile>() : list_tables(root)) {
    if (role_of(file.split) == SplitRole::val && std::ranges::count(tables, file.path, &TableFile::path) == 0) {
      tables.push_back(file);
    }
  }
  return tables;
}

void keep_tables_of_splits(std::vector<TableFile>& tables, const std::vector<std::string>& wanted) {
  const auto is_spare = [&](const TableFile& file) {
    return role_of(file.split) == SplitRole::none && std::ranges::count(wanted, file.split) == 0;
  };
  const auto is_named = [&](const TableFile& file) {
    return role_of(file.split) == SplitRole::none && !is_spare(file);
  };
  if (std::ranges::any_of(tables, is_for_training) || std::ranges::any_of(tables, is_named)) {
    std::erase_if(tables, is_spare);
  } else if (tables.size() > 1) {
    if (std::ranges::count_if(tables, is_spare) != 1) refuse_tables(tables);
    std::ranges::find_if(tables, is_spare)->split = "train";
  }
}

const TableFile& table_called(const std::vector<TableFile>& tables, const std::string& split) {
  if (std::ranges::count(tables, split, &TableFile::split) != 1) refuse_tables(tables);
  return *std::ranges::find(tables, split, &TableFile::split);
}

const TableFile& training_table(const std::vector<TableFile>& tables, const std::string& wanted) {
  if (tables.size() == 1) return tables[0];
  std::vector<std::string> names;
  names.reserve(tables.size());
  for (const TableFile& file : tables) names.push_back(file.split);
  if (std::ranges::count(names, wanted) > 0) return table_called(tables, wanted);
  std::optional<std::string> name = name_for(SplitRole::train, names, "name its file in `table`");
  if (!name) name = name_for(SplitRole::trainval, names, "name its file in `table`");
  return table_called(tables, name.value_or(""));
}

std::vector<std::string> splits_within(const Sheet& sheet, const Columns& columns) {
  const RowLabels labels(sheet, columns);
  std::set<std::string_view> names;
  for (const Sheet::Row& row : sheet.rows) {
    if (!row.split.empty() && !names.contains(row.split) && labels.is_filled(row)) names.insert(row.split);
  }
  return {names.begin(), names.end()};
}

std::optional<Sheet> try_sheet(const TableFile& file, const ImageIndex& images) try {
  return Sheet(file, images, "", "none");
} catch (const Refusal&) {
  return std::nullopt;
}

}  // namespace flowrun::read
