#include "plugins/decode/image_header.hpp"

#include <algorithm>
#include <charconv>
#include <flowrun/error.hpp>

#include "formats/bytes.hpp"
#include "formats/formatted.hpp"

namespace flowrun::decode {
namespace {

Size size_of(std::uint64_t width, std::uint64_t height) {
  constexpr std::uint64_t most = INT32_MAX;
  return {int(std::min(width, most)), int(std::min(height, most))};
}

int orientation_in_chunk(Bytes file, std::string_view type) {
  const Bytes data = find_chunk(file, type);
  return std::max(1, tiff_orientation(data.size() > 6 && data[0] == 'E' ? data.subspan(6) : data));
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

bool has_mark(Bytes file, std::size_t at, std::string_view mark) {
  return file.size() >= at && characters(file).substr(at).starts_with(mark);
}

struct Chunk {
  std::string_view type;
  std::optional<Bytes> data;  // if the file has all of it
};

// The first chunk of that type, or else the one that the file ends in, if any.
// The chunks of a PNG have a length, a type, data and a checksum. Those of a WebP have a type, a length and even data.
Chunk walk_to_chunk(Bytes file, std::string_view type) {
  const bool is_png = has_mark(file, 0, "\x89PNG");
  for (std::size_t at = is_png ? 8 : 12; at + 8 <= file.size();) {
    const std::size_t length = number_at(file, is_png ? at : at + 4, 4, !is_png);
    const std::string_view own = characters(file).substr(is_png ? at + 4 : at, 4);
    if (length > file.size() - at - 8) return {own, std::nullopt};
    if (own == type) return {own, file.subspan(at + 8, length)};
    at += 8 + length + (is_png ? 4 : length % 2);
  }
  return {};
}

// The first box lists the brands that the file keeps to.
bool is_avif(Bytes file) {
  const std::string_view brands = characters(file).substr(0, std::min<std::size_t>(number_at(file, 0, 4), 256));
  return has_mark(file, 4, "ftyp") && brands.find("avi", 8) != std::string_view::npos;
}

// Of formats that flowrun knows by name only. Null for any other.
const char* foreign_format(Bytes file) {
  struct Signature {
    std::size_t at;
    std::string_view mark;
    const char* name;
  };
  constexpr std::array<Signature, 16> signatures{{{4, "ftyphei", "HEIC"},
                                                  {4, "ftypmif1", "HEIF"},
                                                  {4, "jP  ", "JPEG 2000"},
                                                  {0, "\xFF\x4F\xFF\x51", "JPEG 2000"},
                                                  {4, "JXL ", "JPEG XL"},
                                                  {0, "\xFF\x0A", "JPEG XL"},
                                                  {0, "v/1\x01", "OpenEXR"},
                                                  {0, "#?R", "Radiance HDR"},
                                                  {0, "PF\n", "PFM"},
                                                  {0, "Pf\n", "PFM"},
                                                  {0, "P7\n", "PAM"},
                                                  {128, "DICM", "DICOM"},
                                                  {0, "8BPS", "Photoshop's format"},
                                                  {0, "qoif", "QOI"},
                                                  {0, "%PDF", "PDF"},
                                                  {0, "<svg", "SVG"}}};
  for (const auto& [at, mark, name] : signatures) {
    if (has_mark(file, at, mark)) return name;
  }
  return nullptr;
}

ImageHeader header_by_content(Bytes file) {
  constexpr std::size_t width_tag = 0x100;
  switch (format_of(file)) {
    case ImageFormat::jpeg:
      return read_jpeg_header(file);
    case ImageFormat::png:
      return {size_of(number_at(file, 16, 4), number_at(file, 20, 4)), orientation_in_chunk(file, "eXIf")};
    case ImageFormat::webp:
      return {webp_size(file), orientation_in_chunk(file, "EXIF")};
    case ImageFormat::gif:
      return {size_of(number_at(file, 6, 2, true), number_at(file, 8, 2, true))};
    case ImageFormat::bmp:
      return {bmp_size(file)};
    case ImageFormat::pnm:
      return {size_of(pnm_numbers(file)[0], pnm_numbers(file)[1])};
    case ImageFormat::avif:
      return read_avif_header(file);
    case ImageFormat::tiff:
      break;
  }
  return {size_of(tiff_field(file, width_tag).value_or(0), tiff_field(file, width_tag + 1).value_or(0)),
          std::max(1, tiff_orientation(file))};
}

// Whether the rest of a file cannot change what its start says. Of a JPEG or an AVIF, a start that is too short says
// nothing at all.
bool settles_header(Bytes start) {
  constexpr std::uint8_t webp_has_exif = 8;
  const ImageFormat format = format_of(start);
  if (format == ImageFormat::png) return characters(start).find("IDAT") != std::string_view::npos;
  if (format == ImageFormat::webp) return start[15] != 'X' || (number_at(start, 20, 1) & webp_has_exif) == 0;
  return format != ImageFormat::tiff || tiff_field(start, 0x115).has_value();  // its tags are sorted
}

}  // namespace

ImageFormat format_of(Bytes file) {
  if (file.empty()) throw Unreadable("the file is empty");
  if (is_jpeg(file)) return ImageFormat::jpeg;
  if (has_mark(file, 0, "\x89PNG")) return ImageFormat::png;
  if (has_mark(file, 8, "WEBPVP8") && file.size() > 15) return ImageFormat::webp;
  if (has_mark(file, 0, "GIF8")) return ImageFormat::gif;
  if (has_mark(file, 0, "BM")) return ImageFormat::bmp;
  if (file.size() > 2 && file[0] == 'P' && file[1] >= '1' && file[1] <= '6') return ImageFormat::pnm;
  if (is_avif(file)) return ImageFormat::avif;
  if (has_mark(file, 0, "II") || has_mark(file, 0, "MM")) return ImageFormat::tiff;
  if (has_mark(file, 0, "\x93NUMPY") || has_mark(file, 0, "MATLAB")) {
    throw Unreadable("it holds an array, not an image; the stage `raster_decoder` reads it");
  }
  if (has_mark(file, 0, "PAR1")) throw Unreadable("it is a Parquet file, not an image; only `parquet_reader` reads it");
  if (const char* name = foreign_format(file)) {
    throw Unreadable(formatted("it is in {}, which flowrun does not decode; convert it to JPEG or PNG", name));
  }
  const std::size_t start = characters(file).find_first_not_of(" \r\n\t\xEF\xBB\xBF");
  throw Unreadable(start != std::string_view::npos && file[start] == '<' ? "it is a web page, not an image"
                                                                         : "it is damaged, or not an image");
}

ImageHeader read_image_header(Bytes file) {
  const ImageHeader header = header_by_content(file);
  if (header.size.width == 0 || header.size.height == 0) throw Unreadable("it is damaged, or not an image");
  return header;
}

ImageHeader peek_image_header(const std::function<std::string(std::size_t)>& read) {
  for (std::size_t count = 4096;; count *= 32) {
    const std::string text = read(count);
    const Bytes start(reinterpret_cast<const std::uint8_t*>(text.data()), text.size());
    if (start.size() < count) return read_image_header(start);
    if (!settles_header(start)) continue;
    try {
      return read_image_header(start);
    } catch (const Unreadable&) {
      continue;  // the header is longer
    }
  }
}

Bytes find_chunk(Bytes file, std::string_view type) { return walk_to_chunk(file, type).data.value_or(Bytes()); }

bool png_ends_in_pixels(Bytes file) {
  if (!has_mark(file, 0, "\x89PNG")) return false;
  const Chunk last = walk_to_chunk(file, "IEND");
  return !last.data && (last.type == "IDAT" || last.type == "fdAT");
}

std::array<std::uint64_t, 3> pnm_numbers(Bytes file) {
  std::string_view text = characters(file).substr(2);
  std::array<std::uint64_t, 3> numbers{};
  for (std::uint64_t& number : numbers) {
    while (!text.empty() && (text[0] == '#' || std::uint8_t(text[0]) <= ' ')) {
      text.remove_prefix(text[0] == '#' ? std::min(text.find_first_of("\r\n"), text.size()) : 1);
    }
    text = {std::from_chars(text.begin(), text.end(), number).ptr, text.end()};
  }
  return numbers;
}

}  // namespace flowrun::decode
