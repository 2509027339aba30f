#include "plugins/read/parquet/file.hpp"

#include <arrow/io/memory.h>
#include <arrow/memory_pool.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/column_reader.h>
#include <parquet/exception.h>
#include <parquet/metadata.h>

#include <cmath>

#include "formats/bytes.hpp"
#include "formats/file_window.hpp"
#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "formats/text.hpp"

namespace flowrun::read {
namespace {

using Kind = ParquetColumn::Kind;

// Arrow's own pool would keep memory for each of the many threads that fetch.
parquet::ReaderProperties reader_properties() {
  parquet::ReaderProperties properties(arrow::system_memory_pool());
  properties.set_page_checksum_verification(true);
  return properties;
}

// A file ends with its footer, that one's length, and "PAR1".
std::shared_ptr<parquet::FileMetaData> read_footer(const InputFile& file, const std::filesystem::path& path) {
  constexpr std::uint64_t usual_footer = 64U << 10U;
  const auto refusal = [&](const std::string& problem) {
    return Refusal(formatted("{}: {}\n  {}", path.string(), problem,
                             file.contents(32).starts_with("version https://git-lfs")
                                 ? "it only points to a file in Git LFS; fetch that with `git lfs pull`"
                                 : "copy or write it again, or move it out of the folder"));
  };
  FileWindow window(file, file.size());
  const std::uint64_t tail_size = std::min(file.size(), usual_footer);
  const std::string_view tail = window.at({file.size() - tail_size, tail_size});
  if (tail.size() < 12 || !tail.ends_with("PAR1")) {
    throw refusal(tail.ends_with("PARE") ? "it is encrypted"
                                         : "it does not end as a Parquet file does, so it is cut short, or none");
  }
  auto length = load<std::uint32_t>(tail, tail.size() - 8);
  if (length > file.size() - 12) throw refusal("its footer claims more bytes than it has");
  const std::string_view footer = window.at({file.size() - 8 - length, length});
  try {
    return parquet::FileMetaData::Make(footer.data(), &length, reader_properties());
  } catch (const std::exception& error) {
    throw refusal(formatted("its footer is damaged: {}", trim(error.what())));
  }
}

Kind kind_of(const parquet::ColumnDescriptor& column) {
  if (column.logical_type()->is_decimal()) return Kind::other;
  switch (column.physical_type()) {
    case parquet::Type::BOOLEAN:
    case parquet::Type::INT32:
    case parquet::Type::INT64:
      return Kind::integers;
    case parquet::Type::FLOAT:
    case parquet::Type::DOUBLE:
      return Kind::reals;
    case parquet::Type::BYTE_ARRAY:
      return column.logical_type()->is_string() ? Kind::text : Kind::bytes;
    default:
      return Kind::other;
  }
}

// A list is three nodes: its own, a repeated one, and the element.
std::vector<std::string> names_down_to(const parquet::schema::Node* node) {
  const auto is_list = [](const parquet::schema::Node* above) {
    return above != nullptr && above->logical_type()->is_list();
  };
  std::vector<std::string> names;
  for (; node->parent() != nullptr; node = node->parent()) {
    const parquet::schema::Node* parent = node->parent();
    const bool is_element =
        is_list(parent->parent()) && static_cast<const parquet::schema::GroupNode*>(parent)->field_count() == 1;
    if (!is_list(parent) && !is_element) names.insert(names.begin(), node->name());
  }
  return names;
}

// The hub has written a list's feature in three ways: in a list, and under "feature" of a Sequence or of a List.
// NOLINTBEGIN(bugprone-return-const-ref-from-parameter): its callers pass parts of a value that outlives the result
const Value& inside_lists(const Value& feature) {
  if (feature.type() == Value::Type::list && feature.size() == 1) return inside_lists(feature.items()[0]);
  return feature["_type"].type() == Value::Type::text && feature.contains("feature") ? inside_lists(feature["feature"])
                                                                                     : feature;
}
// NOLINTEND(bugprone-return-const-ref-from-parameter)

Value features_in(const parquet::FileMetaData& footer, const std::filesystem::path& path) try {
  const auto& table = footer.key_value_metadata();
  const int place = table ? table->FindKey("huggingface") : -1;
  return place < 0 ? Value() : from_json(table->value(place))["info"]["features"];
} catch (const Error& error) {
  throw Refusal(
      formatted("{}: its description of the columns is damaged: {}\n  write it again", path.string(), error.what()));
}

template <class Type>
void append_value(const typename Type::c_type* value, Cells& cells) {
  if constexpr (std::is_same_v<Type, parquet::ByteArrayType>) {
    cells.texts.append(value != nullptr ? std::span(reinterpret_cast<const char*>(value->ptr), value->len)
                                        : std::span<const char>());
  } else {
    cells.numbers.push_back(value != nullptr ? double(*value) : NAN);
  }
}

// The definition that stands for an empty list, the outermost. Those below it stand for a null.
int level_of_empty_list(const parquet::ColumnDescriptor& column) {
  int level = column.max_definition_level();
  int empty = level;
  for (const parquet::schema::Node* node = column.schema_node().get(); node->parent() != nullptr;
       node = node->parent()) {
    if (!node->is_required()) --level;
    if (node->is_repeated()) empty = level;
  }
  return empty;
}

// Each value has two levels. A repetition of 0 begins a row, and a definition below the highest stands for something
// that is null or empty: one below, for the value itself.
template <class Type>
void decode_values(parquet::ColumnReader& untyped, Cells& cells) {
  constexpr std::size_t at_once = 1024;
  auto& reader = static_cast<parquet::TypedColumnReader<Type>&>(untyped);
  const std::int16_t defined = reader.descr()->max_definition_level();
  const int null = reader.descr()->schema_node()->is_optional() ? defined - 1 : -1;
  const int empty = level_of_empty_list(*reader.descr());
  std::array<std::int16_t, at_once> definitions{};
  std::array<std::int16_t, at_once> repetitions{};
  std::array<typename Type::c_type, at_once> values{};
  std::size_t total = 0;
  while (reader.HasNext()) {
    std::int64_t present = 0;
    const std::int64_t levels =
        reader.ReadBatch(at_once, definitions.data(), repetitions.data(), values.data(), &present);
    if (levels == 0) throw Error("it ends early");
    for (std::size_t i = 0, next = 0; i < std::size_t(levels); ++i) {
      if (repetitions[i] == 0 || cells.row_ends.empty()) cells.row_ends.push_back(total);
      if (definitions[i] != defined && definitions[i] != null && definitions[i] >= empty) continue;
      append_value<Type>(definitions[i] == defined ? &values[next++] : nullptr, cells);
      cells.row_ends.back() = ++total;
    }
  }
}

Cells decode_chunk(std::string_view bytes, const parquet::ColumnChunkMetaData& chunk,
                   const parquet::ColumnDescriptor& column) {
  auto stream = std::make_shared<arrow::io::BufferReader>(std::make_shared<arrow::Buffer>(bytes));
  const std::shared_ptr<parquet::ColumnReader> reader = parquet::ColumnReader::Make(
      &column,
      parquet::PageReader::Open(std::move(stream), chunk.num_values(), chunk.compression(), reader_properties()),
      arrow::system_memory_pool());
  Cells cells;
  switch (column.physical_type()) {
    case parquet::Type::BOOLEAN:
      decode_values<parquet::BooleanType>(*reader, cells);
      break;
    case parquet::Type::INT32:
      decode_values<parquet::Int32Type>(*reader, cells);
      break;
    case parquet::Type::INT64:
      decode_values<parquet::Int64Type>(*reader, cells);
      break;
    case parquet::Type::FLOAT:
      decode_values<parquet::FloatType>(*reader, cells);
      break;
    case parquet::Type::DOUBLE:
      decode_values<parquet::DoubleType>(*reader, cells);
      break;
    case parquet::Type::BYTE_ARRAY:
      cells.texts.values.reserve(std::min(std::size_t(chunk.total_uncompressed_size()), 4 * bytes.size()));
      decode_values<parquet::ByteArrayType>(*reader, cells);
      break;
    default:
      throw Error("flowrun does not read its type");
  }
  return cells;
}

Extent extent_of(const parquet::ColumnChunkMetaData& chunk) {
  const std::int64_t dictionary = chunk.has_dictionary_page() ? chunk.dictionary_page_offset() : 0;
  const std::int64_t start = dictionary > 0 ? std::min(dictionary, chunk.data_page_offset()) : chunk.data_page_offset();
  return {std::uint64_t(start), std::uint64_t(chunk.total_compressed_size())};
}

}  // namespace

ParquetFile::ParquetFile(std::filesystem::path path) : path_(std::move(path)) {
  const auto file = std::make_shared<const InputFile>(path_);
  if (storage::is_remote(path_)) remote_ = file;
  footer_ = read_footer(*file, path_);
  const Value features = features_in(*footer_, path_);
  for (int number = 0; number < footer_->num_columns(); ++number) {
    const parquet::ColumnDescriptor& column = *footer_->schema()->Column(number);
    const std::vector<std::string> names = names_down_to(column.schema_node().get());
    const Value* feature = &features;
    for (const std::string& name : names) feature = &inside_lists((*feature)[name]);
    columns_.push_back(
        {join(names, "."), kind_of(column), column.max_repetition_level() > 0, (*feature)["names"].texts()});
  }
  for (int group = 0; group < groups(); ++group) {
    if (footer_->RowGroup(group)->num_columns() == footer_->num_columns() && rows_in(group) >= 0) continue;
    throw Refusal(formatted("{}: its footer is damaged\n  copy or write it again", path_.string()));
  }
}

const ParquetColumn* ParquetFile::find(const std::string& name) const {
  const auto found = std::ranges::find(columns_, name, &ParquetColumn::name);
  return found != columns_.end() ? &*found : nullptr;
}

int ParquetFile::number_of(const std::string& column) const { return int(find(column) - columns_.data()); }

int ParquetFile::groups() const { return footer_->num_row_groups(); }

std::int64_t ParquetFile::rows_in(int group) const { return footer_->RowGroup(group)->num_rows(); }

std::int64_t ParquetFile::bytes_in(int group, const std::string& column) const {
  return std::clamp<std::int64_t>(footer_->RowGroup(group)->ColumnChunk(number_of(column))->total_uncompressed_size(),
                                  1, std::int64_t{1} << 40U);
}

std::vector<Cells> ParquetFile::read(int group, std::span<const std::string> columns) const try {
  constexpr std::uint64_t widest_gap = 256U << 10U;  // which costs less than another request
  const auto opened = remote_ ? remote_ : std::make_shared<const InputFile>(path_);
  const InputFile& file = *opened;
  FileWindow window(file, file.size());
  window.least_read = 0;
  const std::unique_ptr<parquet::RowGroupMetaData> rows = footer_->RowGroup(group);
  std::uint64_t begin = file.size();
  std::uint64_t end = 0;
  std::uint64_t needed = 0;
  for (const std::string& column : columns) {
    const Extent extent = extent_of(*rows->ColumnChunk(number_of(column)));
    window.require(extent);
    begin = std::min(begin, extent.offset);
    end = std::max(end, extent.end());
    needed += extent.size;
  }
  if (begin < end && end - begin <= needed + widest_gap) window.at({begin, end - begin});
  std::vector<Cells> all;
  for (const std::string& column : columns) {
    const std::unique_ptr<parquet::ColumnChunkMetaData> chunk = rows->ColumnChunk(number_of(column));
    all.push_back(decode_chunk(window.at(extent_of(*chunk)), *chunk, *footer_->schema()->Column(number_of(column))));
    if (std::ssize(all.back().row_ends) != rows->num_rows()) {
      throw Error(formatted("{} has too few or too many rows", column));
    }
  }
  return all;
} catch (const StorageError&) {
  throw;
} catch (const std::bad_alloc&) {
  throw;
} catch (const std::exception& error) {
  if (const auto* known = dynamic_cast<const parquet::ParquetStatusException*>(&error)) {
    if (known->status().IsOutOfMemory()) throw std::bad_alloc();
    if (known->status().IsNotImplemented()) {
      throw Refusal(formatted("{}: {}\n  write it again, with snappy or zstd", path_.string(), trim(error.what())));
    }
  }
  throw Unreadable(formatted("row group {} of {} is damaged: {}; copy or write the file again", group, path_.string(),
                             trim(error.what())));
}

void require_like_columns(std::span<const ParquetFile> files, std::span<const std::string> columns) {
  for (const ParquetFile& file : files) {
    for (const std::string& name : columns) {
      const ParquetColumn& first = *files[0].find(name);
      const ParquetColumn* own = file.find(name);
      if (own != nullptr && own->kind == first.kind && own->is_list == first.is_list && own->classes == first.classes) {
        continue;
      }
      throw Refusal(
          formatted("{} has {} than {}\n  give each kind of file a reader of its own", file.path().string(),
                    formatted("other {} for the column {}",
                              own != nullptr && own->classes != first.classes ? "classes" : "values, or none,", name),
                    files[0].path().string()));
    }
  }
}

}  // namespace flowrun::read
