// What an image file in any of the decoder's formats says about itself, without decoding it.
#pragma once

#include <array>
#include <cstdint>
#include <flowrun/geometry.hpp>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace flowrun::decode {

using Bytes = std::span<const std::uint8_t>;

inline constexpr std::uint8_t start_of_scan = 0xDA;

struct ImageHeader {
  Size size;               // as it is stored
  int orientation = 1;     // EXIF's, from 1 to 8
  bool lacks_end = false;  // of a JPEG: its end marker, and perhaps more

  Size upright() const { return orientation >= 5 ? Size{size.height, size.width} : size; }
};

enum class ImageFormat : std::uint8_t { jpeg, png, webp, gif, bmp, pnm, avif, tiff };

// Both throw Unreadable for a file of no such format.
ImageFormat format_of(Bytes file);
ImageHeader read_image_header(Bytes file);

// The same from as little of the file as will do. `read(count)` gives its first bytes, or all if it has fewer.
ImageHeader peek_image_header(const std::function<std::string(std::size_t)>& read);

// The data of a PNG's or a WebP's first chunk of that type. Empty if it has none.
Bytes find_chunk(Bytes file, std::string_view type);

// Whether it is a PNG with a chunk of pixels that claims more bytes than the file has left.
bool png_ends_in_pixels(Bytes file);

// A PNM's width, height and largest value.
std::array<std::uint64_t, 3> pnm_numbers(Bytes file);

inline bool is_jpeg(Bytes file) { return file.size() >= 3 && file[0] == 0xFF && file[1] == 0xD8 && file[2] == 0xFF; }

// 0 past the end.
std::size_t number_at(Bytes bytes, std::size_t at, std::size_t length, bool little_endian = false);

// From a TIFF file, which is also the form of EXIF data. Of a list, it is the first number.
std::optional<std::size_t> tiff_field(Bytes tiff, std::size_t tag);

// 0 if it gives none.
int tiff_orientation(Bytes tiff);

// Throws Unreadable if the file ends before its pixels start.
ImageHeader read_jpeg_header(Bytes file);

// Its orientation is that of `irot` and `imir`. The format rules that EXIF's does not count.
ImageHeader read_avif_header(Bytes file);

// Of each sample of an AVIF: 8, 10 or 12.
int avif_bits(Bytes file);

}  // namespace flowrun::decode
