// A mask file's pixels, as they are stored.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "plugins/decode/image_header.hpp"
#include "plugins/read/mask/level.hpp"

namespace flowrun::read {

struct MaskImage {
  Size size;
  std::size_t pixel_bytes = 1;  // 2 for grey with the high byte first, and 3 for RGB
  std::size_t stride = 0;
  std::shared_ptr<const std::uint8_t> pixels;
  std::vector<Level> palette;  // the colour of each of 256 indexes, for a PNG that has one
};

// The reader's keys of these names.
struct MaskDecoding {
  std::optional<int> threshold;
  double max_megapixels = 256;
};

// It is upright by its own EXIF orientation. Throws a Refusal for a JPEG without a threshold, and over the limit.
MaskImage decode_mask(decode::Bytes file, const MaskDecoding& settings);

}  // namespace flowrun::read
