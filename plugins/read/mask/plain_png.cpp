#include "plugins/read/mask/plain_png.hpp"

#include <libdeflate.h>

#include <algorithm>
#include <cstring>
#include <flowrun/error.hpp>

#include "formats/bytes.hpp"

namespace flowrun::read {
namespace {

using Buffer = std::shared_ptr<std::uint8_t[]>;

constexpr std::size_t block = 16;

[[noreturn]] void give_up() { throw Unreadable("it is damaged, or cut short"); }

std::string compressed_rows(decode::Bytes file) {
  std::string joined;
  for (std::size_t at = 8; at + 12 <= file.size();) {
    const std::size_t length = decode::number_at(file, at, 4);
    if (length > file.size() - at - 12) break;
    if (characters(file).substr(at + 4, 4) == "IDAT") joined += characters(file).substr(at + 8, length);
    at += 12 + length;
  }
  return joined;
}

// The rows follow one of zeros, which the first one's filter takes for the row above.
Buffer inflate_rows(decode::Bytes file, std::size_t stride, std::size_t rows) {
  constexpr std::size_t best_ratio = 1032;  // of Deflate
  const std::string compressed = compressed_rows(file);
  if (stride > best_ratio * compressed.size() / rows) give_up();
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!inflater) throw std::bad_alloc();
  Buffer bytes = std::make_shared_for_overwrite<std::uint8_t[]>(stride * (rows + 1));
  std::memset(bytes.get(), 0, stride);
  if (libdeflate_zlib_decompress(inflater.get(), compressed.data(), compressed.size(), bytes.get() + stride,
                                 stride * rows, nullptr) != LIBDEFLATE_SUCCESS) {
    give_up();
  }
  return bytes;
}

bool starts_with_zeros(const std::uint8_t* bytes) {
  const std::string_view text = characters(std::span(bytes, block));
  return (load<std::uint64_t>(text) | load<std::uint64_t>(text, 8)) == 0;
}

int paeth(int left, int above, int corner) {
  const int from_left = std::abs(above - corner);
  const int from_above = std::abs(left - corner);
  const int from_corner = std::abs(left + above - 2 * corner);
  return from_left <= std::min(from_above, from_corner) ? left : from_above <= from_corner ? above : corner;
}

// `step` is the bytes of a pixel. Most bytes of a mask are predicted exactly, and blocks of such need no arithmetic.
void undo_filter(int filter, std::uint8_t* row, const std::uint8_t* above, std::size_t length, std::size_t step) {
  enum Filter : std::uint8_t { none, sub, up, average, nearest };
  if (filter > nearest) give_up();
  if (filter == none) return;
  for (std::size_t x = 0; x < (filter == up ? length : step); ++x) {
    row[x] += filter == sub ? 0 : filter == average ? above[x] / 2 : above[x];
  }
  for (std::size_t x = step; x < length && filter != up;) {
    const std::size_t end = std::min(x + block, length);
    const bool is_exact = end - x == block && starts_with_zeros(row + x);
    if (is_exact && filter == sub && step == 1) {
      std::memset(row + x, row[x - 1], block);
    } else if (is_exact && filter == nearest && std::equal(row + x - step, row + x, above + x - step)) {
      std::memcpy(row + x, above + x, block);
    } else {
      for (; x < end; ++x) {
        const int left = row[x - step];
        row[x] += filter == sub       ? left
                  : filter == average ? (left + above[x]) / 2
                                      : paeth(left, above[x], above[x - step]);
      }
    }
    x = end;
  }
}

// To a byte for each pixel.
void unpack(MaskImage& mask, std::size_t bits) {
  const auto width = std::size_t(mask.size.width);
  const unsigned most = (1U << bits) - 1;
  const unsigned gain = mask.palette.empty() ? 255 / most : 1;
  const Buffer bytes = std::make_shared_for_overwrite<std::uint8_t[]>(width * std::size_t(mask.size.height));
  std::uint8_t* to = bytes.get();
  for (std::size_t y = 0; y < std::size_t(mask.size.height); ++y) {
    const std::uint8_t* from = mask.pixels.get() + y * mask.stride;
    for (std::size_t bit = 0; bit < width * bits; bit += bits) {
      *to++ = std::uint8_t((from[bit / 8] >> (8 - bits - bit % 8) & most) * gain);
    }
  }
  mask.pixels = {bytes, bytes.get()};
  mask.stride = width;
}

std::vector<Level> palette_of(decode::Bytes file) {
  const decode::Bytes colors = decode::find_chunk(file, "PLTE");
  std::vector<Level> palette(256);
  for (std::size_t i = 0; i < std::min(palette.size(), colors.size() / 3); ++i) {
    palette[i] = level_of(colors[3 * i], colors[3 * i + 1], colors[3 * i + 2]);
  }
  return palette;
}

}  // namespace

std::optional<MaskImage> decode_plain_png(decode::Bytes file, Size size) {
  enum Kind : std::uint8_t { grey = 0, rgb = 2, indexed = 3 };
  const std::size_t bits = decode::number_at(file, 24, 1);
  const std::size_t kind = decode::number_at(file, 25, 1);
  const bool is_plain = kind == rgb ? bits == 8 : (kind == grey && bits <= 16) || (kind == indexed && bits <= 8);
  if (!is_plain || !std::has_single_bit(bits) || decode::number_at(file, 26, 3) != 0) return std::nullopt;

  const std::size_t pixel_bits = kind == rgb ? 24 : bits;
  const std::size_t stride = 1 + (std::size_t(size.width) * pixel_bits + 7) / 8;  // each row starts with its filter
  const Buffer bytes = inflate_rows(file, stride, std::size_t(size.height));
  MaskImage mask{size, (pixel_bits + 7) / 8, stride, {bytes, bytes.get() + stride + 1}, {}};
  for (std::size_t y = 1; y <= std::size_t(size.height); ++y) {
    std::uint8_t* row = bytes.get() + y * stride + 1;
    undo_filter(row[-1], row, row - stride, stride - 1, mask.pixel_bytes);
  }
  if (kind == indexed) mask.palette = palette_of(file);
  if (bits < 8) unpack(mask, bits);
  return mask;
}

}  // namespace flowrun::read
