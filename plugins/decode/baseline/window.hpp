// Our own decoder for the common kind of JPEG (see layout.hpp). At full size its pixels equal libjpeg-turbo's.
#pragma once

#include <flowrun/abi.h>

#include "plugins/decode/baseline/entry_points.hpp"
#include "plugins/decode/image_header.hpp"

namespace flowrun::decode {

// The bytes from row to row that `decode_baseline` needs for a window of this width.
std::size_t baseline_stride(int width);

// Writes the window's RGB to `pixels`. False for any other kind of JPEG, one of another size, and any fault in the data
// on the way: the caller then leaves the file to libjpeg, to decode it or to say what is wrong. `entries`, unless
// null, are those of earlier calls for the same file.
bool decode_baseline(Bytes file, Size size, int shrink, const flowrun_rect& window, std::uint8_t* pixels,
                     EntryPoints* entries = nullptr);

}  // namespace flowrun::decode
