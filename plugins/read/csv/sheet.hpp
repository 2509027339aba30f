// A table whose rows name images: its header, and the image and the split of each row.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "plugins/read/array/table.hpp"
#include "plugins/read/csv/image_index.hpp"

namespace flowrun::read {

struct TableFile {
  std::filesystem::path path;
  std::string split;  // its stem, or the name of its folder if only that is a split's
};

// Whether a column does. It refuses a table that would, had a spreadsheet not rounded its numbers.
bool names_images(const Table& table, const TableFile& file, const ImageIndex& images);

class Sheet {
 public:
  struct Row {
    const Table::Row* cells = nullptr;
    const ImageIndex::File* image = nullptr;  // null if it is not there
    std::string_view split;                   // by its column, or by the image's folder

    std::string_view operator[](std::size_t column) const { return (*cells)[column]; }
    std::int64_t line() const { return cells->line; }
  };

  // It finds the columns whose keys are empty.
  Sheet(TableFile source, const ImageIndex& index, const std::string& image_key, const std::string& split_key);

  // By its heading, or by its number from 1.
  std::optional<std::size_t> find_column(const std::string& name) const;
  std::size_t column(const std::string& name) const;

  // What stands for a column in a graph.
  std::string name_of(std::size_t column) const;

  [[noreturn]] void refuse(std::int64_t line, const std::string& problem, const std::string& remedy) const;

  TableFile file;
  Table table;
  const ImageIndex* images;
  const Table::Row* header = nullptr;
  std::vector<std::string> headings;  // one for each column; empty where there is none
  std::size_t image_column = 0;
  std::optional<std::size_t> split_column;
  std::vector<Row> rows;  // below the header

 private:
  void find_image_column(const std::string& key);
  void find_header();
  void take_rows();
  void find_split_column(const std::string& key);
  void split_by_column(std::size_t column);
  void join_images();
  void split_by_folders();
};

}  // namespace flowrun::read
