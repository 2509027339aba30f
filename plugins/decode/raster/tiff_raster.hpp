// A TIFF's samples as they are stored, through libtiff.
#pragma once

#include "plugins/decode/image_header.hpp"
#include "plugins/decode/raster/stored_raster.hpp"

namespace flowrun::decode {

// What to do with a file of several pages. Thumbnails, the levels of a pyramid and transparency masks are no pages.
enum class Pages : std::uint8_t { refuse, first, channels };

// An 8-bit picture with a palette, or in YCbCr or CMYK, gives its red, green and blue.
StoredRaster read_tiff_raster(Bytes file, Pages pages, const RasterLimit& limit);

}  // namespace flowrun::decode
