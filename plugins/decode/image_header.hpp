// The size of an image in any of the decoder's formats, without decoding it.
#pragma once

#include "plugins/decode/jpeg_header.hpp"

namespace flowrun::decode {

// Throws Unreadable for a file of no such format.
ImageHeader read_image_header(Bytes file);

}  // namespace flowrun::decode
