// Where a data set's tables and images lie, and which table or rows make which split.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "plugins/read/csv/columns.hpp"

namespace flowrun::read {

// What is empty is found.
struct TableKeys {
  std::string table;
  std::string images;
  std::string extension;
  std::string image_column;
  std::string split_column;
  Columns columns;
};

// Those in the root, and in its folders for splits and for annotations.
std::vector<TableFile> list_tables(const std::filesystem::path& root);

// Empty if there is no workbook either. Otherwise it says how to save that.
std::string advice_on_workbook(const std::filesystem::path& root);

// The tables that may label the `images`.
std::vector<TableFile> find_tables(const std::filesystem::path& root, const TableKeys& keys, const ImageIndex& images);

// Beside a table for training, those of no split are left out unless they are `wanted`. Beside others, one of no split
// is for training.
void keep_tables_of_splits(std::vector<TableFile>& tables, const std::vector<std::string>& wanted);

// The one that decides what the columns mean.
const TableFile& training_table(const std::vector<TableFile>& tables, const std::string& wanted = "");

// The one that has that name.
const TableFile& table_called(const std::vector<TableFile>& tables, const std::string& split);

// The splits of its rows, without those that have no labels.
std::vector<std::string> splits_within(const Sheet& sheet, const Columns& columns);

// None if it cannot be read, which is for its own reader to tell.
std::optional<Sheet> try_sheet(const TableFile& file, const ImageIndex& images);

}  // namespace flowrun::read
