// RGB pictures, and labels on them.
#pragma once

#include <algorithm>
#include <cmath>
#include <flowrun/contracts/stream.hpp>
#include <flowrun/geometry.hpp>
#include <flowrun/sample.hpp>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>
#include <string>

#include "formats/image_layout.hpp"

namespace flowrun::tasks {

inline cv::Scalar color_of(std::int64_t label) {
  constexpr double golden_angle = 137.5;  // keeps neighbouring classes far apart
  cv::Mat pixel(1, 1, CV_8UC3, cv::Scalar(std::fmod(double(label) * golden_angle + 50, 360) / 2, 170, 255));
  cv::cvtColor(pixel, pixel, cv::COLOR_HSV2RGB);
  return pixel.at<cv::Vec3b>(0);
}

// One of a batch's `images`.
inline cv::Mat picture_of(const Tensor& images, std::int64_t row, const contract::FieldDescription& described) {
  const FloatImage image = float_image_of(images, row, described.channels_last);
  const contract::Normalization normalization = described.normalization.value_or(contract::Normalization());
  cv::Mat picture(image.size.height, image.size.width, CV_8UC3);
  for (std::size_t i = 0; i < image.values.size(); ++i) {
    picture.data[i] =
        cv::saturate_cast<std::uint8_t>(image.values[i] * normalization.std.at(i % 3) + normalization.mean.at(i % 3));
  }
  return picture;
}

// A sample's labels, with -1 where the batch has padded them. Empty if it has none.
inline std::span<const std::int64_t> labels_in(const Sample& batch, std::int64_t row) {
  const std::optional<Field> field = batch.find(Meaning::labels);
  return field ? batch.read(field->name).row(row).values<const std::int64_t>() : std::span<const std::int64_t>();
}

// The contents of a file with that extension. The picture may be grey.
inline std::string encoded(const cv::Mat& picture, const char* extension, const std::vector<int>& options = {}) {
  cv::Mat reversed;
  if (picture.channels() == 3) cv::cvtColor(picture, reversed, cv::COLOR_RGB2BGR);
  std::vector<std::uint8_t> bytes;
  if (!cv::imencode(extension, reversed.empty() ? picture : reversed, bytes, options)) {
    throw Error(std::string("cannot encode a picture as ") + extension);
  }
  return {bytes.begin(), bytes.end()};
}

struct Pen {
  cv::Mat image;  // shares its pixels
  int zoom = 1;

  // With lines and letters that suit its size.
  static Pen on(const cv::Mat& picture) {
    return {picture, std::max(1, (std::max(picture.cols, picture.rows) + 300) / 700)};
  }
  static Pen on_photo(const Tensor& photo) {
    return on(cv::Mat(int(photo.shape[0]), int(photo.shape[1]), CV_8UC3, photo.data));
  }

  double font_scale() const { return 0.38 * zoom; }

  cv::Size size_of(const std::string& text) const {
    return cv::getTextSize(text, cv::FONT_HERSHEY_SIMPLEX, font_scale(), zoom, nullptr);
  }

  void write(const std::string& text, cv::Point corner, const cv::Scalar& color) const {
    cv::putText(image, text, corner, cv::FONT_HERSHEY_SIMPLEX, font_scale(), color, zoom, cv::LINE_AA);
  }

  // Above `corner`, as far as the picture allows.
  void tag(const std::string& text, cv::Point corner, std::int64_t label) const {
    const cv::Size size = size_of(text) + cv::Size(2, 4) * zoom;
    const cv::Rect place(cv::Point(std::min(corner.x, image.cols - size.width), std::max(0, corner.y - size.height)),
                         size);
    cv::rectangle(image, place, color_of(label), cv::FILLED);
    write(text, {place.x + zoom, place.br().y - 3 * zoom}, {0, 0, 0});
  }

  void box(const Box& box, const std::string& text, std::int64_t label) const {
    const cv::Rect frame(cv::Point(cvRound(box.x0), cvRound(box.y0)), cv::Point(cvRound(box.x1), cvRound(box.y1)));
    cv::rectangle(image, frame, color_of(label), zoom);
    if (!text.empty()) tag(text, frame.tl(), label);
  }
};

}  // namespace flowrun::tasks
