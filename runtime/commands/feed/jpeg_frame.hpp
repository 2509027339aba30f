// Tells the JPEGs for which the decoder gives what Pillow gives from all other files.
#pragma once

#include <cstdint>
#include <flowrun/geometry.hpp>
#include <optional>
#include <span>

namespace flowrun::runtime {

// Nothing unless the file is a Huffman-coded JPEG with three channels of 8 bits, whose last scan has an end marker.
// flowrun/transforms/files.py leaves at least those undecoded.
std::optional<Size> color_jpeg_size(std::span<const std::uint8_t> file);

}  // namespace flowrun::runtime
