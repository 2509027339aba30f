#include "plugins/decode/raster/picture_raster.hpp"

#include <algorithm>

#include "plugins/decode/jpeg_source.hpp"
#include "plugins/decode/opencv_decoding.hpp"
#include "plugins/decode/raster_kind.hpp"

namespace flowrun::decode {

StoredRaster read_picture_raster(Bytes file) {
  const auto values = std::make_shared<cv::Mat>(decode_by_opencv(file, cv::IMREAD_UNCHANGED));
  const auto held = std::size_t(values->channels());
  StoredRaster raster{
      {values->cols, values->rows}, {FLOWRUN_UINT, std::uint8_t(8 * values->elemSize1())}, values->step1(), held};
  raster.add_channels(values->data, held, 1);
  raster.owners.push_back(values);
  if (held < 3) return raster;
  std::swap(raster.channels[0], raster.channels[2]);
  // OpenCV makes four channels of a PNG in grey with alpha, and of one that names a colour as transparent.
  if (held == 4 && format_of(file) == ImageFormat::png) {
    const auto stated = std::size_t(read_raster_kind(file).channels);
    if (stated == 2) raster.channels[1] = raster.channels[3];
    raster.channels.resize(stated);
  }
  return raster;
}

StoredRaster read_jpeg_raster(const Sample& sample, Bytes file, Size size, bool prefers_grey) {
  const auto picture = std::make_shared<SampleCopy>(sample.copy());
  picture->attach("image", std::make_unique<JpegSource>(file, size));
  const Bytes rgb = picture->read("image").values<const std::uint8_t>();
  bool is_grey = prefers_grey;
  for (std::size_t at = 0; is_grey && at < rgb.size(); at += 3) {
    is_grey = rgb[at] == rgb[at + 1] && rgb[at] == rgb[at + 2];
  }
  StoredRaster raster{size, {}, 3 * std::size_t(size.width), 3};
  raster.add_channels(rgb.data(), is_grey ? 1 : 3, 1);
  raster.owners.push_back(picture);
  return raster;
}

}  // namespace flowrun::decode
