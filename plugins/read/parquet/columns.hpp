// Which columns hold a sample's fields.
#pragma once

#include <flowrun/schema.hpp>

#include "plugins/read/parquet/file.hpp"

namespace flowrun::read {

// Those that are empty are found, or are not there.
struct ParquetColumns {
  std::string image;
  std::string labels;
  std::string boxes;
  std::string source;
  std::string target;

  // Beside the boxes; these are only ever found.
  std::string crowd;
  std::string area;
  std::string width;
  std::string height;

  void add_to(Schema& schema);

  // Refuses a column that the file lacks, and a choice that is unclear.
  void settle(const ParquetFile& file);

  bool are_sentences() const { return !source.empty() || !target.empty(); }
};

// Those below "translation", if the file has no image.
std::vector<std::string> languages_in(const ParquetFile& file);

}  // namespace flowrun::read
