// OpenCV sets aside what a PNG's chunk of pixels claims to hold, up to 2 GiB, before it finds that the file ends.
#pragma once

#include <flowrun/error.hpp>

#include "plugins/decode/image_header.hpp"

namespace flowrun::decode {

// Throws Unreadable for such a chunk. It does nothing for other formats.
inline void check_png_lengths(Bytes file) {
  constexpr std::size_t png_mark = 0x89504E47, idat = 0x49444154, fdat = 0x66644154, iend = 0x49454E44;
  constexpr std::size_t around_data = 12;  // its length, its type and its checksum
  if (number_at(file, 0, 4) != png_mark) return;
  for (std::size_t at = 8; at < file.size(); at += around_data + number_at(file, at, 4)) {
    const std::size_t type = number_at(file, at + 4, 4);
    if (type == iend) return;
    if ((type == idat || type == fdat) && number_at(file, at, 4) > file.size() - at) {
      throw Unreadable("it is damaged, or cut short");
    }
  }
}

}  // namespace flowrun::decode
