// Nearly all samples are little-endian files of version 6 or 7 that hold only real numbers, and nearly all their time
// goes into inflating. Those are read here, with libdeflate, and all others by matio.
#include "plugins/read/array/matlab.hpp"

#include <libdeflate.h>
#include <zlib.h>

#include <algorithm>
#include <optional>

#include "formats/bytes.hpp"
#include "formats/formatted.hpp"

namespace flowrun::read {
namespace {

constexpr std::size_t header_bytes = 128;
constexpr std::uint32_t matrix_type = 14;
constexpr std::uint32_t compressed_type = 15;
constexpr std::size_t best_compression = 1032;
constexpr std::string_view little_endian_version("\0\1IM", 4);
constexpr std::string_view big_endian_version("\1\0MI", 4);

std::string_view version_of(std::string_view file) { return file.substr(std::min(file.size(), header_bytes - 4), 4); }

struct Element {
  std::uint32_t type = 0;
  std::size_t size = 0;
  std::string_view data;  // less than `size` if only its start is at hand
};

// A tag of 8 bytes and data padded to 8, or up to 4 bytes of data within the tag.
Element take_element(std::string_view& bytes) {
  if (bytes.size() < 8) return {};
  const auto first = load<std::uint32_t>(bytes);
  const bool small = first >> 16U != 0;
  const std::size_t size = small ? first >> 16U : load<std::uint32_t>(bytes, 4);
  const Element element{first & 0xFFFFU, size,
                        small ? bytes.substr(4, std::min<std::size_t>(size, 4)) : bytes.substr(8, size)};
  bytes.remove_prefix(std::min(bytes.size(), small ? 8 : 8 + (size + 7) / 8 * 8));
  return element;
}

// MATLAB stores whole numbers in the smallest type that holds them, whatever their class.
std::optional<DType> dtype_of(std::uint32_t type) {
  if (type >= 1 && type <= 6) {
    return DType{std::uint8_t(type % 2 == 1 ? FLOWRUN_INT : FLOWRUN_UINT), std::uint8_t(8U << (type - 1) / 2)};
  }
  if (type == 7 || type == 9) return DType{FLOWRUN_FLOAT, std::uint8_t(type == 7 ? 32 : 64)};
  if (type == 12 || type == 13) return DType{std::uint8_t(type == 12 ? FLOWRUN_INT : FLOWRUN_UINT), 64};
  return std::nullopt;
}

struct Matrix {
  Variable variable;
  DType dtype;
  std::size_t values_at = 0;  // from the start of its tag
  std::size_t bytes = 0;      // with its tag
  std::string_view stored;
  bool compressed = false;
};

// From the start of a variable. None unless it is a sound array of real numbers.
std::optional<Matrix> read_matrix_header(std::string_view start) {
  std::string_view rest = start;
  Element matrix = take_element(rest);
  const Element flags = take_element(matrix.data);
  const Element axes = take_element(matrix.data);
  const Element name = take_element(matrix.data);
  const Element values = take_element(matrix.data);
  if (matrix.type == matrix_type && std::max({flags.size, axes.size, name.size}) > matrix.size) {
    throw Unreadable("it is damaged: a variable's header claims more bytes than the variable has");
  }
  const std::optional<DType> dtype = dtype_of(values.type);
  if (matrix.type != matrix_type || !dtype || flags.data.size() != 8 || axes.data.size() > 32 || name.data.empty()) {
    return std::nullopt;
  }
  constexpr std::uint32_t complex_flag = 0x800;
  const auto word = load<std::uint32_t>(flags.data);
  if ((word & 0xFFU) < 6 || (word & 0xFFU) > 15 || (word & complex_flag) != 0) return std::nullopt;
  Matrix result{
      {std::string(name.data), {}, ""}, *dtype, std::size_t(values.data.data() - start.data()), 8 + matrix.size};
  for (std::size_t at = 0; at + 4 <= axes.data.size(); at += 4) {
    result.variable.shape.append(load<std::int32_t>(axes.data, at));
  }
  if (values.size != result.variable.shape.elements() * dtype->bytes() ||
      result.values_at + values.size > result.bytes) {
    throw Unreadable(formatted("\"{}\" is damaged: its values do not fit its shape", name.data));
  }
  return result;
}

// libdeflate cannot stop early, and needs to know the whole size.
std::string inflate_start(std::string_view compressed) {
  std::string start(192, '\0');
  uLongf size = start.size();
  const int code = ::uncompress(reinterpret_cast<Bytef*>(start.data()), &size,
                                reinterpret_cast<const Bytef*>(compressed.data()), compressed.size());
  if (code == Z_MEM_ERROR) throw std::bad_alloc();
  start.resize(size);
  return start;
}

// Each with its tag. matio would take a file that is cut short for a whole one.
std::vector<std::string_view> stored_variables(std::string_view file, bool big_endian) {
  std::vector<std::string_view> variables;
  for (file.remove_prefix(header_bytes); file.size() >= 8; file.remove_prefix(variables.back().size())) {
    const auto stated = load<std::uint32_t>(file, 4);
    const std::size_t size = big_endian ? __builtin_bswap32(stated) : stated;
    if (size > file.size() - 8) throw Unreadable("it is cut short");
    variables.push_back(file.substr(0, 8 + size));
  }
  return variables;
}

class PlainFile final : public ArrayFile {
 public:
  explicit PlainFile(std::string bytes) : bytes_(std::make_shared<const std::string>(std::move(bytes))) {}

  std::string_view contents() const { return *bytes_; }

  bool is_plain() {
    for (const std::string_view stored : stored_variables(*bytes_, false)) {
      const bool compressed = load<std::uint32_t>(stored) == compressed_type;
      std::optional<Matrix> matrix =
          compressed ? read_matrix_header(inflate_start(stored.substr(8))) : read_matrix_header(stored);
      if (!matrix) return false;
      if (matrix->bytes > stored.size() * best_compression) {
        throw Unreadable(formatted("\"{}\" claims more bytes than the file has", matrix->variable.name));
      }
      matrix->stored = stored;
      matrix->compressed = compressed;
      variables_.push_back(matrix->variable);
      matrices_.push_back(std::move(*matrix));
    }
    return true;
  }

 private:
  Array read(std::size_t variable) override {
    const Matrix& matrix = matrices_[variable];
    if (!matrix.compressed) {
      return {matrix.variable.shape, matrix.dtype, true, matrix.stored.data() + matrix.values_at, bytes_};
    }
    const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> inflater(
        libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
    if (!inflater) throw std::bad_alloc();
    const auto inflated = std::make_shared_for_overwrite<char[]>(matrix.bytes);
    std::size_t size = 0;
    if (libdeflate_zlib_decompress(inflater.get(), matrix.stored.data() + 8, matrix.stored.size() - 8, inflated.get(),
                                   matrix.bytes, &size) != LIBDEFLATE_SUCCESS ||
        size < matrix.values_at + matrix.variable.shape.elements() * matrix.dtype.bytes()) {
      throw Unreadable(formatted("\"{}\" is damaged", matrix.variable.name));
    }
    return {matrix.variable.shape, matrix.dtype, true, inflated.get() + matrix.values_at, inflated};
  }

  std::shared_ptr<const std::string> bytes_;
  std::vector<Matrix> matrices_;
};

}  // namespace

std::unique_ptr<ArrayFile> open_plain_matlab(std::string bytes) {
  if (version_of(bytes) != little_endian_version) return nullptr;
  auto file = std::make_unique<PlainFile>(std::move(bytes));
  return file->is_plain() ? std::move(file) : nullptr;
}

std::unique_ptr<ArrayFile> open_matlab(std::string bytes) {
  const bool little_endian = version_of(bytes) == little_endian_version;
  const bool big_endian = version_of(bytes) == big_endian_version;
  if (big_endian) stored_variables(bytes, true);
  if (!little_endian) return open_with_matio(bytes, big_endian);
  auto file = std::make_unique<PlainFile>(std::move(bytes));
  if (file->is_plain()) return file;
  return open_with_matio(file->contents(), true);
}

}  // namespace flowrun::read
