// A sample's image or raster as an RGB picture, and where its original lies in it.
#pragma once

#include <flowrun/sample.hpp>

#include "plugins/tasks/drawing.hpp"

namespace flowrun::tasks {

// From black to white between the values that 1 in 200 lie below and above, so that a few hot pixels do not hide the
// rest.
inline cv::Mat levels_of(const cv::Mat& channel) {
  cv::Mat_<float> values;
  channel.convertTo(values, CV_32F);
  std::vector<float> finite;
  std::copy_if(values.begin(), values.end(), std::back_inserter(finite), [](float it) { return std::isfinite(it); });
  if (finite.empty()) return cv::Mat::zeros(channel.size(), CV_8U);
  const auto range_without = [&](std::ptrdiff_t outliers) {
    std::ranges::nth_element(finite, finite.begin() + outliers);
    const double low = finite.begin()[outliers];
    std::ranges::nth_element(finite, finite.end() - 1 - outliers);
    return std::pair(low, double(finite.end()[-1 - outliers]));
  };
  auto range = range_without(std::ssize(finite) / 200);
  if (range.first == range.second) range = range_without(0);
  const double gain = range.first < range.second ? 255 / (range.second - range.first) : 0;
  cv::Mat levels;
  values.convertTo(levels, CV_8U, gain, -gain * range.first);
  return levels;
}

// The first three channels of [C, H, W] are red, green and blue. Of fewer, the first is grey. The picture is empty for
// a tensor that is no raster.
inline cv::Mat raster_picture(const Tensor& raster) {
  const int depth = raster.dtype == DType::of<float>()           ? CV_32F
                    : raster.dtype == DType::of<std::uint16_t>() ? CV_16U
                    : raster.dtype == DType::of<std::int16_t>()  ? CV_16S
                    : raster.dtype == DType::of<std::uint8_t>()  ? CV_8U
                                                                 : -1;
  if (depth < 0 || raster.shape.rank() != 3 || raster.shape.elements() == 0) return {};
  std::vector<cv::Mat> channels;
  channels.reserve(3);
  for (std::int64_t number = 0; number < 3; ++number) {
    channels.push_back(number > 0 && raster.shape[0] < 3
                           ? channels[0]
                           : levels_of({int(raster.shape[1]), int(raster.shape[2]), depth, raster.row(number).data}));
  }
  cv::Mat picture;
  cv::merge(channels, picture);
  return picture;
}

// Of the batch's first image, or else of its raster or its array `input`. Empty if it has none.
inline cv::Mat scene_of(const Sample& batch, std::int64_t row, const ByName<contract::FieldDescription>& fields) {
  if (const auto image = batch.find(Meaning::image)) {
    return picture_of(batch.read(image->name), row, fields[image->name]);
  }
  std::optional<Field> raster = batch.find(Meaning::raster);
  if (!raster) raster = batch.find("input");
  return raster ? raster_picture(batch.read(raster->name).row(row)) : cv::Mat();
}

// What the stage `frame` has noted under `flowrun predict`.
struct OriginalFrame {
  Size size;
  Affine to_batch;

  static std::optional<OriginalFrame> of(const Sample& batch, std::int64_t row) {
    if (!batch.find("frame_size")) return std::nullopt;
    const auto sides = batch.read("frame_size").row(row).values<const float>();
    const auto at = batch.read("frame_corners").row(row).values<const float>();
    return OriginalFrame{{int(sides[0]), int(sides[1])},
                         {(double(at[2]) - at[0]) / sides[0], (double(at[4]) - at[0]) / sides[1], at[0],
                          (double(at[3]) - at[1]) / sides[0], (double(at[5]) - at[1]) / sides[1], at[1]}};
  }

  // A picture in the batch's pixels, as it lies in the original.
  cv::Mat restored(const cv::Mat& picture) const {
    const Affine map = Affine::shift(0.5, 0.5).then(to_batch).then(Affine::shift(-0.5, -0.5));  // between centres
    cv::Mat result;
    cv::warpAffine(picture, result, cv::Matx23d(map.xx, map.xy, map.dx, map.yx, map.yy, map.dy),
                   {size.width, size.height}, int(cv::INTER_LINEAR) | int(cv::WARP_INVERSE_MAP), cv::BORDER_REPLICATE);
    return result;
  }
};

}  // namespace flowrun::tasks
