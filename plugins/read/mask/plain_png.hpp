// Decodes the PNGs that most masks are. Unlike OpenCV, it keeps a palette's indexes, and is quick on flat areas.
#pragma once

#include "plugins/read/mask/mask_image.hpp"

namespace flowrun::read {

// None for one that is interlaced, has an alpha channel, or has colours of 16 bits. Grey of fewer than 8 bits is
// stretched to 0 to 255, as every library does.
std::optional<MaskImage> decode_plain_png(decode::Bytes file, Size size);

}  // namespace flowrun::read
