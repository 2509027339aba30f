// A picture as report.html takes it. A task's `show` may give one in place of the sample's own.
#pragma once

#include <openssl/evp.h>

#include "plugins/tasks/drawing.hpp"

namespace flowrun::tasks {

inline constexpr double shown_side = 320;  // of the longer one, since the page holds every picture

// Sets the `jpeg`, and the `size` that boxes refer to. It is shrunk if its longer side is above `longest`.
inline void show_picture(cv::Mat picture, Value& shown, double longest = shown_side) {
  shown.entry("size") = Value::list({picture.cols, picture.rows});
  if (const double scale = longest / std::max(picture.cols, picture.rows); scale < 1) {
    cv::resize(picture, picture, {cvCeil(picture.cols * scale), cvCeil(picture.rows * scale)}, 0, 0, cv::INTER_AREA);
  }
  const std::string bytes = encoded(picture, ".jpg", {cv::IMWRITE_JPEG_QUALITY, 85});
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()), reinterpret_cast<const unsigned char*>(bytes.data()),
                  int(bytes.size()));
  shown.entry("jpeg") = text;
}

}  // namespace flowrun::tasks
