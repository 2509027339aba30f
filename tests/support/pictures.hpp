// Between OpenCV's images and samples. All are RGB.
#pragma once

#include <flowrun/testing.hpp>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>
#include <string>
#include <vector>

namespace flowrun::test {

using testing::Harness;
using testing::OwnedSample;

// A generated scene of soft blotches and hard-edged discs.
inline cv::Mat scene(cv::Size size, std::uint64_t seed = 1) {
  cv::RNG random(seed);
  cv::Mat image(7, 9, CV_8UC3);
  random.fill(image, cv::RNG::UNIFORM, 30, 225);
  cv::resize(image, image, size, 0, 0, cv::INTER_CUBIC);
  for (int i = 0; i < 12; ++i) {
    cv::Mat_<int> numbers(1, 6);
    random.fill(numbers, cv::RNG::UNIFORM, 0, 256);
    cv::circle(image, {numbers(0) * size.width / 256, numbers(1) * size.height / 256}, 5 + numbers(2) / 8,
               cv::Scalar(numbers(3), numbers(4), numbers(5)), cv::FILLED, cv::LINE_AA);
  }
  return image;
}

inline std::string encode(const cv::Mat& image, const std::string& extension, const std::vector<int>& options = {}) {
  cv::Mat ordered = image.clone();
  if (image.channels() == 3) cv::cvtColor(image, ordered, cv::COLOR_RGB2BGR);
  std::vector<std::uint8_t> bytes;
  cv::imencode(extension, ordered, bytes, options);
  return {bytes.begin(), bytes.end()};
}

inline cv::Mat decode_with_opencv(const std::string& file) {
  return cv::imdecode(std::vector<std::uint8_t>(file.begin(), file.end()), cv::IMREAD_COLOR_RGB);
}

inline OwnedSample encoded_sample(const std::string& file) {
  OwnedSample sample;
  sample.identify("photo", "photo.jpg");
  std::ranges::copy(file, sample.add<std::uint8_t>("encoded", Meaning::encoded, {std::ssize(file)}).begin());
  return sample;
}

inline OwnedSample decoded_sample(const std::string& file) {
  OwnedSample sample = encoded_sample(file);
  Harness("decoder").apply(sample);
  return sample;
}

inline cv::Mat pixels_of(const Sample& sample) {
  const Field image = sample.read("image");
  return cv::Mat(int(image.shape[0]), int(image.shape[1]), CV_8UC3, image.data).clone();
}

inline double largest_difference(const cv::Mat& a, const cv::Mat& b) { return cv::norm(a, b, cv::NORM_INF); }

}  // namespace flowrun::test
