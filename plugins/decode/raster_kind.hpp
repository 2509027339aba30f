// The channels and the type of the values that a file holds, by its header.
#pragma once

#include <flowrun/tensor.hpp>

#include "plugins/decode/image_header.hpp"

namespace flowrun::decode {

struct RasterKind {
  std::int64_t channels = 3;
  DType dtype;
  bool is_picture = true;  // 8-bit grey or colours, perhaps with alpha, of which `decoder` loses nothing

  bool operator==(const RasterKind&) const = default;
};

// Of an image file. Throws Unreadable for any other.
RasterKind read_raster_kind(Bytes file);

// The type of a raster that takes values of this type: their own, or float32.
inline DType raster_dtype(DType stored) {
  const bool fits = stored == DType::of<std::uint8_t>() || stored == DType::of<std::uint16_t>() ||
                    stored == DType::of<std::int16_t>();
  return fits ? stored : DType::of<float>();
}

}  // namespace flowrun::decode
