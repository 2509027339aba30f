#include "tests/fuzz/targets.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include "formats/bytes.hpp"
#include "formats/checksum.hpp"
#include "formats/encoding.hpp"
#include "formats/formatted.hpp"
#include "formats/gzip.hpp"
#include "formats/npy.hpp"
#include "formats/pack_index.hpp"
#include "formats/pth.hpp"
#include "formats/recordio.hpp"
#include "formats/safetensors.hpp"
#include "formats/tar.hpp"
#include "formats/text.hpp"
#include "plugins/decode/baseline/window.hpp"
#include "plugins/decode/image_header.hpp"
#include "plugins/decode/raster/tiff_raster.hpp"
#include "plugins/decode/raster_kind.hpp"
#include "plugins/decode/sample_format.hpp"
#include "plugins/read/array/array.hpp"
#include "plugins/read/array/matlab.hpp"
#include "plugins/read/array/table.hpp"
#include "plugins/read/coco/annotations.hpp"
#include "plugins/read/csv/row_labels.hpp"
#include "plugins/read/labelme/shapes.hpp"
#include "plugins/read/mask/class_file.hpp"
#include "plugins/read/mask/plain_png.hpp"
#include "plugins/read/mask/runs.hpp"
#include "plugins/read/yolo/description.hpp"
#include "plugins/read/yolo/labels.hpp"
#include "runtime/base/console.hpp"
#include "runtime/graph/override.hpp"
#include "runtime/plugin/parameters/toml.hpp"
#include "runtime/plugin/parameters/variables.hpp"
#include "tests/fuzz/seeds.hpp"
#include "tests/support/files.hpp"

namespace flowrun::test {
namespace {

// The path of a file in memory, which holds them until the next call.
std::string as_file(std::string_view bytes) {
  static const std::string path = formatted("/proc/self/fd/{}", ::memfd_create("input", 0));
  File(path, O_WRONLY | O_TRUNC).write(bytes);
  return path;
}

void require(bool holds) {
  if (!holds) throw std::logic_error("a parser has broken its promise");
}

// With its checksums mended, or no change would get past them.
void parse_pack_index(std::string_view input) {
  std::string bytes(input);
  for (std::size_t at = 16; at + 16 <= bytes.size() && load<std::uint64_t>(bytes, at) <= bytes.size() - at - 16;
       at += 16 + load<std::uint64_t>(bytes, at)) {
    bytes.replace(
        at + 8, 8,
        characters(std::array{checksum(std::string_view(bytes).substr(at + 16, load<std::uint64_t>(bytes, at)))}));
  }
  const PackIndex index = PackIndex::read(as_file(bytes));
  for (std::size_t i = 0; i < index.entries.size(); ++i) {
    require(checksum(characters(index.keys[i])) + checksum(characters(index.labels[i])) != 0);
  }
}

void parse_recordio(std::string_view input) {
  const InputFile file(as_file(input));
  FileWindow window(file, input.size());
  for (std::uint64_t offset = 0; offset < input.size();) {
    const ImageRecord record(window, offset);
    require(record.extent().end() > offset);
    offset = record.extent().end();
    if (!record.is_valid()) continue;
    require(record.image_size() + record.label().size() <= input.size());
    std::vector<std::byte> image(record.image_size());
    record.read_image(image);
  }
}

void parse_tar(std::string_view input) {
  const InputFile file(as_file(input));
  FileWindow window(file, input.size());
  TarReader reader(window);
  while (const std::optional<TarMember> member = reader.next()) {
    require(window.at(member->contents).size() == member->contents.size);
  }
}

void parse_npy(std::string_view input) {
  const NpyArray array(input);
  require(array.shape().elements() <= input.size());
  std::vector<std::uint64_t> room(2 * array.shape().elements());
  array.copy_to({room.data(), array.dtype(), array.shape()});
  require(array.numbers().size() == array.shape().elements());
}

void parse_pth(std::string_view input) {
  for (const PthTensor& tensor : read_pth(input).tensors) {
    if (std::ranges::count(tensor.shape, 0) > 0) continue;
    std::int64_t last = 0;
    for (std::size_t axis = 0; axis < tensor.shape.rank(); ++axis) {
      last += (tensor.shape[axis] - 1) * tensor.strides[axis];
    }
    require(last >= 0 && (last + 1) * (tensor.dtype.bits / 8) <= std::ssize(tensor.data));
    require(tensor.data.begin() >= input.begin() && tensor.data.end() <= input.end());
  }
}

void parse_safetensors(std::string_view input) {
  const SafetensorsFile file(as_file(input));
  for (const SafetensorsFile::Entry& entry : file.entries()) {
    require(entry.shape.elements() <= input.size());
    std::vector<std::uint64_t> room(entry.shape.elements());
    file.read(entry, {room.data(), entry.dtype, entry.shape});
  }
}

// A --set on each line.
void parse_sets(std::string_view input) {
  using namespace runtime;
  static const Document original = Document::load((project_folder() / "graphs/ssd_voc.toml").string());
  const Silence silence;
  Document document = original;
  for (const std::string& line : split(input, '\n')) apply_assignment(document, line, "--set");
  Variables variables(document.vars);
  for (Setting& variable : document.vars.items) {
    if (variables.follow(variable).is_text()) variables.text(variable);
  }
  parse_toml(document.to_toml(), document.origin);
}

// The first letter tells the kind.
void parse_annotations(std::string_view input) {
  if (input.empty()) return;
  const std::string text = to_utf8(std::string(input.substr(1)));
  if (input[0] == 'c') read::CocoFile::parse(text, "a.json");
  if (input[0] == 'y' || input[0] == 'd') {
    read::YoloDescription::parse(text, input[0] == 'y' ? "data.yaml" : "obj.data");
  }
  if (input[0] == 'l') read::parse_yolo_labels(text, text.size() % 2 == 0);
  if (input[0] != 't') return;
  const read::Table table = read::Table::read(as_file(input.substr(1)));
  for (const read::Table::Row& row : table.rows) {
    require(!row.cells.empty() && row.cells.size() <= table.width);
    for (const std::string_view cell : row.cells) table.number(cell);
  }
}

void parse_table_of_images(std::string_view input) {
  static const TemporaryFolder folder;
  static const read::ImageIndex images = [] {
    for (const char* name : {"train/1.jpg", "train/2.jpg", "train/a.png", "val/1.jpg", "val/b.jpg"}) {
      folder.write(name, "");
    }
    return read::ImageIndex(folder.path(), "", "");
  }();
  const read::Sheet sheet({as_file(input), ""}, images, "", "");
  const read::Columns columns = read::decide_columns(sheet, {});
  const read::RowLabels labels(sheet, columns);
  for (const read::Sheet::Row& row : sheet.rows) {
    const read::RowLabel label = labels.of(row);
    require(!label.is_usable() || label.numbers.size() == columns.of_targets.size());
  }
}

// The first letter tells COCO from labelme.
void parse_instances(std::string_view input) {
  if (input.empty()) return;
  const std::string text(input.substr(1));
  const bool is_relative = text.size() % 4 == 0;
  const auto draw = [](const read::ObjectDetails& details) {
    std::vector<std::uint8_t> plane(std::size_t{23} * 17);
    const std::int64_t pixels = details.outline.draw({23, 17}, plane);
    require(pixels == std::ranges::count(plane, 1));
  };
  if (input[0] == 'c') {
    const read::CocoFile file = read::CocoFile::parse(text, "a.json", {true, true, is_relative});
    require(file.details.size() == file.objects.size());
    std::ranges::for_each(file.details, draw);
    return;
  }
  const std::string extract = read::LabelmeFile::extract(text);
  if (extract.empty()) return;
  const read::LabelmeFile file = read::LabelmeFile::from_extract(extract);
  const std::array<std::string, 1> names{"b"};
  for (const read::LabelmeObject& object : read::objects_of(file, {true, is_relative, names}, {})) draw(object.details);
  require(read::LabelmeFile::image_in(text).size() <= text.size() * 2);
}

void parse_gzip(std::string_view input) {
  const std::string bytes = from_gzip(input);
  require(from_gzip(to_gzip(bytes)) == bytes);
}

void parse_image(std::string_view input) {
  const decode::Bytes file(reinterpret_cast<const std::uint8_t*>(input.data()), input.size());
  const Size size = decode::read_image_header(file).size;
  decode::read_sample_format(file);
  decode::read_raster_kind(file);
  if (!decode::is_jpeg(file) || size.width > 512 || size.height > 512) return;
  const int shrink = 1 << (input.size() % 4);
  const Size shrunk{(size.width + shrink - 1) / shrink, (size.height + shrink - 1) / shrink};
  const int margin = int(input.size() / 4 % 3) * std::min(shrunk.width, shrunk.height) / 5;
  const flowrun_rect window{margin, margin, shrunk.width - 2 * margin, shrunk.height - 2 * margin};
  std::vector<std::uint8_t> pixels(decode::baseline_stride(window.width) * std::size_t(window.height));
  const auto decode_window = [&](decode::EntryPoints* entries) {
    const bool is_done =
        decode::decode_baseline(file, size, shrink, window, pixels.data(), entries) == decode::Decoding::done;
    std::string rows;
    for (std::size_t y = 0; is_done && std::cmp_less(y, window.height); ++y) {
      const auto row = pixels.begin() + std::ptrdiff_t(y * decode::baseline_stride(window.width));
      rows.append(row, row + std::ptrdiff_t{3} * window.width);
    }
    return rows;
  };
  // The second decoding notes entry points, and the third jumps to them.
  const std::string plain = decode_window(nullptr);
  decode::EntryPoints entries;
  require(decode_window(&entries) == plain);
  require(decode_window(&entries) == plain);
}

// A PNG, or else a file of class names.
void parse_mask(std::string_view input) {
  if (!input.starts_with("\x89PNG")) {
    const read::ClassFile names = read::ClassFile::parse(input, "labels.txt");
    return require(names.levels.empty() || names.levels.size() == names.names.size());
  }
  const decode::Bytes file(reinterpret_cast<const std::uint8_t*>(input.data()), input.size());
  const Size size = decode::read_image_header(file).size;
  const std::optional<read::MaskImage> mask = read::decode_plain_png(file, size);
  if (!mask) return;
  std::uint64_t pixels = 0;
  for (const read::LevelCount& count : read::count_levels(*mask, SIZE_MAX)) pixels += count.pixels;
  require(pixels == std::uint64_t(size.width) * std::uint64_t(size.height));
}

void parse_tiff(std::string_view input) {
  const decode::StoredRaster raster = decode::read_tiff_raster(
      {reinterpret_cast<const std::uint8_t*>(input.data()), input.size()}, decode::Pages::channels, {0.1, "a.tif"});
  std::vector<float> values(raster.shape().elements());
  require(!values.empty() && values.size() <= 400'000);
  raster.copy_to({values.data(), DType::of<float>(), raster.shape()});
}

void parse_matlab(std::string_view input) {
  const std::unique_ptr<read::ArrayFile> file = read::open_plain_matlab(std::string(input));
  if (!file) return;
  const read::Array array = file->choose_input("", "");
  require(array.values().size() == array.shape.elements());
}

}  // namespace

const std::map<std::string, FuzzTarget>& fuzz_targets() {
  static const std::map<std::string, FuzzTarget> targets{
      {"annotations", {parse_annotations, seeds::annotations}},
      {"gzip", {parse_gzip, seeds::gzip}},
      {"image", {parse_image, seeds::images}},
      {"instances", {parse_instances, seeds::instances}},
      {"mask", {parse_mask, seeds::masks}},
      {"matlab", {parse_matlab, seeds::matlab}},
      {"npy", {parse_npy, seeds::npy}},
      {"pack_index", {parse_pack_index, seeds::pack_index}},
      {"pth", {parse_pth, seeds::pth}},
      {"recordio", {parse_recordio, seeds::recordio}},
      {"safetensors", {parse_safetensors, seeds::safetensors}},
      {"set", {parse_sets, seeds::sets}},
      {"table_of_images", {parse_table_of_images, seeds::tables_of_images}},
      {"tar", {parse_tar, seeds::tar}},
      {"tiff", {parse_tiff, seeds::tiff}}};
  return targets;
}

}  // namespace flowrun::test
