// The channels of an image file that is no TIFF: grey, or red, green and blue, and then any alpha.
#pragma once

#include <flowrun/sample.hpp>

#include "plugins/decode/image_header.hpp"
#include "plugins/decode/raster/stored_raster.hpp"

namespace flowrun::decode {

StoredRaster read_picture_raster(Bytes file);

// The decoder gives a grey JPEG three equal channels. With `prefers_grey`, such a picture has one.
StoredRaster read_jpeg_raster(const Sample& sample, Bytes file, Size size, bool prefers_grey);

}  // namespace flowrun::decode
