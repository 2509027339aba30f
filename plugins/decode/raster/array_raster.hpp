// The array of a MATLAB or NumPy file as channels of rows and columns.
#pragma once

#include "plugins/decode/raster/stored_raster.hpp"
#include "plugins/read/array/array.hpp"

namespace flowrun::decode {

// `axes` is "hwc", "chw", or "auto" for the end that is as long as there should be `channels`.
StoredRaster array_raster(const read::Array& array, const std::string& axes, std::int64_t channels,
                          const RasterLimit& limit);

}  // namespace flowrun::decode
