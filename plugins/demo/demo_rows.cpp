#include <arrow/io/file.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/column_writer.h>
#include <parquet/file_writer.h>

#include <flowrun/stage.hpp>

#include "formats/files.hpp"
#include "formats/json.hpp"
#include "plugins/demo/scenes.hpp"

namespace flowrun::read {
namespace {

using parquet::Repetition;
using parquet::schema::GroupNode;
using parquet::schema::PrimitiveNode;

std::unique_ptr<parquet::ParquetFileWriter> open_rows(const std::filesystem::path& file) {
  const auto image = GroupNode::Make("image", Repetition::REQUIRED,
                                     {PrimitiveNode::Make("bytes", Repetition::REQUIRED, parquet::Type::BYTE_ARRAY)});
  const auto schema =
      GroupNode::Make("schema", Repetition::REQUIRED,
                      {image, PrimitiveNode::Make("label", Repetition::REQUIRED, parquet::Type::INT64)});
  Value description = Value::table();
  description.entry("info").entry("features") =
      Value::table({{"image", Value::table({{"_type", "Image"}})},
                    {"label", Value::table({{"_type", "ClassLabel"}, {"names", Value::list(shape_names)}})}});
  return parquet::ParquetFileWriter::Open(
      arrow::io::FileOutputStream::Open(file).ValueOrDie(), std::static_pointer_cast<GroupNode>(schema),
      parquet::default_writer_properties(), arrow::key_value_metadata({"huggingface"}, {to_json(description)}));
}

void write_rows(const std::filesystem::path& file, int groups, const Random& random) {
  constexpr std::size_t rows = 30;
  const std::filesystem::path picture = file.parent_path() / "figure.jpg";
  const std::unique_ptr<parquet::ParquetFileWriter> writer = open_rows(file);
  for (int group = 0; group < groups; ++group) {
    parquet::RowGroupWriter& columns = *writer->AppendRowGroup();
    auto& images = static_cast<parquet::ByteArrayWriter&>(*columns.NextColumn());
    std::array<std::int64_t, rows> labels{};
    for (std::size_t row = 0; row < rows; ++row) {
      labels[row] = std::int64_t(row % shape_names.size());
      write_figure(picture, std::size_t(labels[row]), random.keyed(std::uint64_t(group)).keyed(row));
      const std::string bytes = read_file(picture);
      const parquet::ByteArray value(bytes);
      images.WriteBatch(1, nullptr, nullptr, &value);
    }
    static_cast<parquet::Int64Writer&>(*columns.NextColumn()).WriteBatch(rows, nullptr, nullptr, labels.data());
  }
  writer->Close();
  std::filesystem::remove(picture);
}

struct DemoRows {
  int revision = 1;

  void describe(Schema& schema) {
    schema.summary(
        "Write `demo:rows`, generated pictures of one shape each, in Parquet files for train (300) and validation "
        "(60).");
    schema.param("revision", revision, "Goes up when the data changes.");
  }

  void generate(const std::filesystem::path& folder) const {
    const Random random{std::uint64_t(revision)};
    write_rows(folder / "train-00000-of-00001.parquet", 10, random.keyed("train"));
    write_rows(folder / "validation-00000-of-00001.parquet", 2, random.keyed("validation"));
  }
};

}  // namespace
}  // namespace flowrun::read

FLOWRUN_STAGE("demo_rows", flowrun::read::DemoRows)
