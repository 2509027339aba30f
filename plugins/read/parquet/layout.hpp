// Which Parquet files make each split, as the Hugging Face hub lays them out.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "plugins/read/pack/numbering.hpp"

namespace flowrun::read {

// By split, each in the order of their numbers. Files whose names tell none are "all".
using ParquetSplits = std::map<std::string, std::vector<NumberedFile>>;

// In the folder, in its data/, or in folders named after the splits. Empty if there are none.
ParquetSplits parquet_splits_in(const std::filesystem::path& folder);

// The same, or in the folder's only configuration. `root` may also be one file, or a pattern with braces. It refuses a
// root without any.
ParquetSplits find_parquet_splits(const std::filesystem::path& root);

// Refuses one that does not exist.
void require_parquet_file(const std::filesystem::path& file);

}  // namespace flowrun::read
