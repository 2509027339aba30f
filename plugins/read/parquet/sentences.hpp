// Two columns of sentences as two files of lines, which are written once into the cache folder. A vocabulary and
// batches by length need all the text before the first step.
#pragma once

#include "plugins/read/parquet/columns.hpp"
#include "plugins/text/corpus.hpp"

namespace flowrun::read {

// A line for each row, in which line ends have become spaces. `run` is as in Setup.
text::BySide<std::filesystem::path> sentences_of(std::span<const ParquetFile> files, const ParquetColumns& columns,
                                                 const Value& run);

}  // namespace flowrun::read
