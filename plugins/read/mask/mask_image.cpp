#include "plugins/read/mask/mask_image.hpp"

#include <flowrun/error.hpp>

#include "formats/formatted.hpp"
#include "plugins/decode/opencv_decoding.hpp"
#include "plugins/read/mask/plain_png.hpp"

namespace flowrun::read {
namespace {

using Channels = std::vector<cv::Mat>;

cv::Mat brightest_of(const Channels& channels) {
  cv::Mat brightest = channels[0].clone();
  for (const cv::Mat& channel : channels) cv::max(brightest, channel, brightest);
  return brightest;
}

// What is transparent becomes level 0. Of a mask that is painted in black alone, the alpha is the level.
void drop_alpha(Channels& channels, bool may_be_unused) {
  const cv::Mat alpha = channels.back();
  channels.pop_back();
  const cv::Mat hidden = alpha == 0;
  const auto count = std::size_t(cv::countNonZero(hidden));
  if (count == 0 || (may_be_unused && count == hidden.total())) return;
  for (cv::Mat& channel : channels) channel.setTo(0, hidden);
  const auto colored = std::size_t(cv::countNonZero(brightest_of(channels)));
  if (colored == 0) {
    channels = {alpha};
  } else if (colored + count < hidden.total()) {
    throw Unreadable("it has both black and transparent pixels, which would be one level; save it without alpha");
  }
}

cv::Mat as_16_bits(const Channels& channels) {
  cv::Mat levels;
  channels[0].convertTo(levels, CV_16U);
  cv::Mat restored;
  levels.convertTo(restored, channels[0].depth());
  for (const cv::Mat& channel : channels) {
    if (cv::countNonZero(channel == restored) == int(channel.total())) continue;
    throw Unreadable("its values are neither 8-bit colours nor whole numbers from 0 to 65535");
  }
  for (std::uint16_t& level : std::span(levels.ptr<std::uint16_t>(), levels.total())) level = __builtin_bswap16(level);
  return levels;
}

void turn_upright(cv::Mat& levels, int orientation) {
  if (orientation >= 5) levels = cv::Mat(levels.t());
  const int mirrors = (orientation - 1) % 4;
  if (mirrors == 1 || mirrors == 2) cv::flip(levels, levels, 1);
  if (mirrors >= 2) cv::flip(levels, levels, 0);
}

cv::Mat decode_with_opencv(decode::Bytes file, std::optional<int> threshold) try {
  const cv::Mat stored = decode::decode_by_opencv(file, cv::IMREAD_UNCHANGED);
  Channels channels;
  cv::split(stored, channels);
  if (channels.size() % 2 == 0) drop_alpha(channels, decode::format_of(file) == decode::ImageFormat::bmp);
  if (threshold) return brightest_of(channels) >= *threshold;
  if (stored.depth() != CV_8U) return as_16_bits(channels);
  cv::Mat levels;
  cv::merge(Channels(channels.rbegin(), channels.rend()), levels);
  return levels;
} catch (const cv::Exception& error) {
  throw Unreadable("it is damaged: " + error.err);
}

}  // namespace

MaskImage decode_mask(decode::Bytes file, const MaskDecoding& settings) {
  const decode::ImageHeader header = decode::read_image_header(file);
  const decode::ImageFormat format = decode::format_of(file);
  if (double(header.size.width) * header.size.height > settings.max_megapixels * 1e6) {
    throw Refusal(
        formatted("it is {} by {} pixels, over the limit of {} megapixels\n  shrink it, or raise "
                  "max_megapixels",
                  header.size.width, header.size.height, settings.max_megapixels));
  }
  if (format == decode::ImageFormat::jpeg && !settings.threshold) {
    throw Refusal(
        "the mask is a JPEG, whose compression changes the levels\n  for black and white masks, set threshold = 128; "
        "otherwise export them again as PNG");
  }
  if (format == decode::ImageFormat::png && !settings.threshold && header.orientation == 1) {
    if (std::optional<MaskImage> plain = decode_plain_png(file, header.size)) return std::move(*plain);
  }
  const auto levels = std::make_shared<cv::Mat>(decode_with_opencv(file, settings.threshold));
  if (format != decode::ImageFormat::tiff) turn_upright(*levels, header.orientation);  // OpenCV turns only those
  return {{levels->cols, levels->rows}, levels->elemSize(), levels->step[0], {levels, levels->data}, {}};
}

}  // namespace flowrun::read
