// OpenCV's decoders, as the readers and the decoding stages call them.
#pragma once

#include <flowrun/error.hpp>
#include <opencv2/imgcodecs.hpp>

#include "plugins/decode/image_header.hpp"

namespace flowrun::decode {

// Throws Unreadable for a damaged file.
inline cv::Mat decode_by_opencv(Bytes file, cv::ImreadModes mode) try {
  // OpenCV would first set aside what the chunk claims to hold, up to 2 GiB.
  cv::Mat values =
      png_ends_in_pixels(file) ? cv::Mat() : cv::imdecode(cv::_InputArray(file.data(), int(file.size())), mode);
  if (values.empty()) throw Unreadable("it is damaged, or cut short");
  return values;
} catch (const cv::Exception& error) {
  throw Unreadable("the image is damaged: " + error.err);
}

}  // namespace flowrun::decode
