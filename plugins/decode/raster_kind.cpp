#include "plugins/decode/raster_kind.hpp"

#include <algorithm>
#include <bit>

namespace flowrun::decode {
namespace {

// The smallest that holds so many bits.
DType type_of_bits(std::size_t bits, std::uint8_t code = FLOWRUN_UINT) {
  return {code, std::uint8_t(std::bit_ceil(std::clamp<std::size_t>(bits, 8, 128)))};
}

RasterKind tiff_kind(Bytes file) {
  const std::size_t bits = tiff_field(file, 258).value_or(1);
  const std::size_t colours = tiff_field(file, 262).value_or(1);  // 0 and 1 are grey, 2 is RGB, and 3 a palette
  const std::size_t samples = tiff_field(file, 277).value_or(1);
  const bool has_alpha = tiff_field(file, 338).value_or(0) > 0;
  const std::size_t type = tiff_field(file, 339).value_or(1);
  const std::size_t usual = (colours < 2 ? 1U : 3U) + (has_alpha ? 1U : 0U);
  const DType dtype = type_of_bits(bits, type == 3 ? FLOWRUN_FLOAT : type == 2 ? FLOWRUN_INT : FLOWRUN_UINT);
  return {std::int64_t(samples), dtype, dtype == DType() && (colours > 2 || samples <= usual)};
}

// Its colour type has a bit for colours and one for alpha.
RasterKind png_kind(Bytes file) {
  const std::size_t bits = number_at(file, 24, 1);
  const std::size_t type = number_at(file, 25, 1);
  return {((type & 2U) != 0 ? 3 : 1) + ((type & 4U) != 0 ? 1 : 0), type_of_bits(bits), bits <= 8};
}

RasterKind pnm_kind(Bytes file) {
  const bool is_deep = file[1] != '1' && file[1] != '4' && pnm_numbers(file)[2] > 255;
  return {file[1] == '3' || file[1] == '6' ? 3 : 1, type_of_bits(is_deep ? 16 : 8), !is_deep};
}

}  // namespace

RasterKind read_raster_kind(Bytes file) {
  switch (format_of(file)) {
    case ImageFormat::tiff:
      return tiff_kind(file);
    case ImageFormat::png:
      return png_kind(file);
    case ImageFormat::pnm:
      return pnm_kind(file);
    default:
      return {};
  }
}

}  // namespace flowrun::decode
