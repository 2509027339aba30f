// Our own decoder for the common kind of JPEG (see layout.hpp). At full size its pixels equal libjpeg-turbo's.
#pragma once

#include <flowrun/abi.h>

#include "plugins/decode/baseline/entry_points.hpp"
#include "plugins/decode/image_header.hpp"

namespace flowrun::decode {

// The bytes from row to row that `decode_baseline` needs for a window of this width.
std::size_t baseline_stride(int width);

// `declined` is for any other kind of JPEG, and one of another size. It does not depend on the window.
enum class Decoding : std::uint8_t { done, declined, damaged };

// Writes the window's RGB to `pixels`. `entries`, unless null, are those of earlier calls for the same file.
Decoding decode_baseline(Bytes file, Size size, int shrink, const flowrun_rect& window, std::uint8_t* pixels,
                         EntryPoints* entries = nullptr);

}  // namespace flowrun::decode
