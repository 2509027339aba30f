#include "plugins/decode/image_header.hpp"

#include <algorithm>
#include <charconv>
#include <flowrun/error.hpp>
#include <string_view>

#include "formats/bytes.hpp"

namespace flowrun::decode {
namespace {

Size size_of(std::uint64_t width, std::uint64_t height) {
  constexpr std::uint64_t most = INT32_MAX;
  return {int(std::min(width, most)), int(std::min(height, most))};
}

// The chunks of a PNG have a length, a type, data and a checksum. Those of a WebP have a type, a length and even data.
int orientation_in_chunks(Bytes file, bool is_png) {
  for (std::size_t at = is_png ? 8 : 12; at + 8 <= file.size();) {
    const std::size_t length = number_at(file, is_png ? at : at + 4, 4, !is_png);
    if (length > file.size() - at - 8) break;
    if (characters(file).substr(is_png ? at + 4 : at, 4) == (is_png ? "eXIf" : "EXIF")) {
      const Bytes data = file.subspan(at + 8, length);
      return std::max(1, tiff_orientation(length > 6 && data[0] == 'E' ? data.subspan(6) : data));
    }
    at += 8 + length + (is_png ? 4 : length % 2);
  }
  return 1;
}

Size webp_size(Bytes file) {
  const auto number = [&](std::size_t at, std::size_t length) { return number_at(file, at, length, true); };
  if (file[15] == 'X') return size_of(number(24, 3) + 1, number(27, 3) + 1);
  if (file[15] == 'L') return size_of((number(21, 4) & 0x3FFFU) + 1, (number(21, 4) >> 14U & 0x3FFFU) + 1);
  return size_of(number(26, 2) & 0x3FFFU, number(28, 2) & 0x3FFFU);
}

// Its height is negative if the rows run from the top.
Size bmp_size(Bytes file) {
  if (number_at(file, 14, 4, true) == 12) return size_of(number_at(file, 18, 2, true), number_at(file, 20, 2, true));
  const std::int64_t height = std::int32_t(number_at(file, 22, 4, true));
  return size_of(number_at(file, 18, 4, true), std::uint64_t(std::abs(height)));
}

Size pnm_size(std::string_view text) {
  text.remove_prefix(2);
  const auto take = [&] {
    while (!text.empty() && (text[0] == '#' || std::uint8_t(text[0]) <= ' ')) {
      text.remove_prefix(text[0] == '#' ? std::min(text.find_first_of("\r\n"), text.size()) : 1);
    }
    std::uint64_t number = 0;
    text = {std::from_chars(text.begin(), text.end(), number).ptr, text.end()};
    return number;
  };
  const std::uint64_t width = take();
  return size_of(width, take());
}

// Tiles and thumbnails have their extents too, and are smaller.
Size avif_size(Bytes file) {
  const std::string_view head = characters(file).substr(0, characters(file).find("mdat"));
  Size largest;
  for (std::size_t at = head.find("ispe"); at != std::string_view::npos; at = head.find("ispe", at + 1)) {
    const Size size = size_of(number_at(file, at + 8, 4), number_at(file, at + 12, 4));
    if (double(size.width) * size.height > double(largest.width) * largest.height) largest = size;
  }
  return largest;
}

ImageHeader header_by_content(Bytes file) {
  constexpr std::size_t width_tag = 0x100;
  const std::string_view text = characters(file);
  const auto has = [&](std::size_t at, std::string_view mark) {
    return text.size() >= at && text.substr(at).starts_with(mark);
  };
  if (has(0, "\x89PNG")) {
    return {size_of(number_at(file, 16, 4), number_at(file, 20, 4)), orientation_in_chunks(file, true)};
  }
  if (has(8, "WEBPVP8") && file.size() > 15) return {webp_size(file), orientation_in_chunks(file, false)};
  if (has(0, "GIF8")) return {size_of(number_at(file, 6, 2, true), number_at(file, 8, 2, true))};
  if (has(0, "BM")) return {bmp_size(file)};
  if (has(0, "P") && text.size() > 2 && text[1] >= '1' && text[1] <= '6') return {pnm_size(text)};
  if (has(4, "ftypavi")) return {avif_size(file)};
  if (has(4, "ftyphei")) throw Unreadable("it is in HEIC, which flowrun does not decode; convert it to JPEG");
  if (has(0, "II") || has(0, "MM")) {
    // libtiff turns it.
    return {ImageHeader{size_of(tiff_field(file, width_tag), tiff_field(file, width_tag + 1)), tiff_orientation(file)}
                .upright()};
  }
  const std::size_t start = text.find_first_not_of(" \r\n\t\xEF\xBB\xBF");
  throw Unreadable(start != std::string_view::npos && text[start] == '<' ? "it is a web page, not an image"
                                                                         : "it is damaged, or not an image");
}

}  // namespace

ImageHeader read_image_header(Bytes file) {
  if (file.empty()) throw Unreadable("the file is empty");
  const ImageHeader header = is_jpeg(file) ? read_jpeg_header(file) : header_by_content(file);
  if (header.size.width == 0 || header.size.height == 0) throw Unreadable("it is damaged, or not an image");
  return header;
}

}  // namespace flowrun::decode
