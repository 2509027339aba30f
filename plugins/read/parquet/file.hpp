// One Parquet file. Apache Arrow decodes it, from ranges that are read here, so that an error of the storage never
// passes for damage.
#pragma once

#include <filesystem>
#include <flowrun/storage.hpp>
#include <flowrun/value.hpp>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "formats/ragged.hpp"

namespace parquet {
class FileMetaData;
}

namespace flowrun::read {

// A leaf of the schema. Its name has those of the structs above it, and nothing of lists, as in "objects.bbox".
struct ParquetColumn {
  enum class Kind : std::uint8_t { integers, reals, text, bytes, other };

  std::string name;
  Kind kind = Kind::other;
  bool is_list = false;
  std::vector<std::string> classes;  // if the hub's metadata calls it a ClassLabel
};

// A column's values in one row group, with nested lists flattened. A list that is null has one value, a null.
struct Cells {
  std::vector<std::size_t> row_ends;  // in the one of these two that the column fills
  std::vector<double> numbers;        // not a number for a null
  Ragged<char> texts;                 // empty for a null

  std::size_t begin_of(std::size_t row) const { return row > 0 ? row_ends[row - 1] : 0; }
  std::span<const double> numbers_of(std::size_t row) const {
    return std::span(numbers).subspan(begin_of(row), row_ends[row] - begin_of(row));
  }
  std::string_view text(std::size_t place) const { return {texts[place].data(), texts[place].size()}; }

  // The row's first, or nothing.
  std::string_view text_of(std::size_t row) const { return begin_of(row) < row_ends[row] ? text(begin_of(row)) : ""; }
};

// Any thread may read it.
class ParquetFile {
 public:
  ParquetFile() = default;

  // It reads only the footer, and refuses a file without one.
  explicit ParquetFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  const std::vector<ParquetColumn>& columns() const { return columns_; }
  const ParquetColumn* find(const std::string& name) const;

  int groups() const;
  std::int64_t rows_in(int group) const;
  std::int64_t bytes_in(int group, const std::string& column) const;  // once it is decoded

  // Throws Unreadable if they are damaged.
  std::vector<Cells> read(int group, std::span<const std::string> columns) const;

 private:
  int number_of(const std::string& column) const;

  std::filesystem::path path_;
  std::shared_ptr<const storage::InputFile> remote_;  // which keeps to the version that the footer is of
  std::shared_ptr<const parquet::FileMetaData> footer_;
  std::vector<ParquetColumn> columns_;
};

// Refuses files that lack one of these columns of the first, or have it with another type or other classes.
void require_like_columns(std::span<const ParquetFile> files, std::span<const std::string> columns);

}  // namespace flowrun::read
