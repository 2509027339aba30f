#include "plugins/decode/whole_image.hpp"

#include <algorithm>
#include <array>
#include <opencv2/imgproc.hpp>

#include "formats/formatted.hpp"
#include "plugins/decode/opencv_decoding.hpp"
#include "plugins/decode/sample_format.hpp"

namespace flowrun::decode {
namespace {

Range extremes_of(const cv::Mat& values) {
  Range range;
  cv::minMaxLoc(values.reshape(1), &range.low, &range.high);
  return range;
}

bool is_floating(const cv::Mat& values) { return values.depth() == CV_32F || values.depth() == CV_64F; }

class WholeImage {
 public:
  WholeImage(Bytes file, const LevelSettings& settings, Node node, std::string name)
      : settings_(settings), format_(read_sample_format(file)), node_(node), name_(std::move(name)) {
    if (!format_.unsupported.empty()) give_up(format_.unsupported, "");
    if (!format_.loses_channels.empty() && settings.alpha != "ignore") {
      give_up(format_.loses_channels, ", or set the decoder's alpha = \"ignore\" to drop the extra channels");
    }
    values_ = decode_by_opencv(file, format_.needs_conversion ? cv::IMREAD_COLOR : cv::IMREAD_UNCHANGED);
    if (values_.channels() == 2) give_up("an image with two channels", "");
    if (settings.alpha != "ignore") take_alpha();
    if (values_.depth() != CV_8U || format_.white.value_or(255) != 255) reduce_to_bytes();
    if (format_.needs_conversion) check_converted();
  }

  cv::Size size() const { return values_.size(); }

  void write(cv::Mat& rgb) const {
    const int channels = values_.channels();
    cv::cvtColor(values_, rgb,
                 channels == 1   ? cv::COLOR_GRAY2RGB
                 : channels == 3 ? cv::COLOR_BGR2RGB
                                 : cv::COLOR_BGRA2RGB);
    if (!alpha_.empty()) composite(rgb);
  }

 private:
  [[noreturn]] static void give_up(const std::string& kind, const char* other_remedy) {
    throw Unreadable(
        formatted("it is {}, which `decoder` does not decode; convert it to PNG{}; the stage `raster_decoder` takes "
                  "any depth and any number of channels",
                  kind, other_remedy));
  }

  double full_scale() const {
    return format_.white.value_or(is_floating(values_) ? 1 : values_.elemSize1() == 1 ? 255 : 65535);
  }

  // It stays empty for an opaque image.
  void take_alpha() {
    if (format_.transparent_grey && values_.channels() == 1) alpha_ = values_ != *format_.transparent_grey;
    if (values_.channels() == 4 && format_.alpha != AlphaKind::none) {
      cv::extractChannel(values_, alpha_, 3);
      if (alpha_.depth() != CV_8U) alpha_.convertTo(alpha_, CV_8U, 255 / full_scale());
    }
    if (alpha_.empty()) return;
    const auto [least, most] = extremes_of(alpha_);
    if (least == 255 || (most == 0 && format_.alpha == AlphaKind::unused_if_zero)) alpha_.release();
    if (alpha_.empty() || most > 0 || cv::countNonZero(values_.reshape(1)) == 0) return;
    throw Unreadable(
        "its alpha is 0 everywhere, which hides all of it; if that is unused, set the decoder's alpha = \"ignore\"");
  }

  void refuse_range(const std::string& problem) const {
    node_.report(
        {"value_range_unknown", Action::refused, name_, 0,
         problem +
             "\n  give every decoder the values for black and white, as in value_range = [0, 4095] for "
             "12 bits, or [0, 65535] for a dark image of 16; or keep all the bits with the stage `raster_decoder`"});
  }

  // A file's type does not say how much of it is used: cameras put 10 to 14 bits into 16.
  Range guess_range(Range found) const {
    const double white = full_scale();
    const double slack = white / 510;
    const bool is_usual = values_.depth() == CV_16U || is_floating(values_);
    const bool is_dark = found.high > 0 && found.high < white / 4;
    if (is_usual && !is_dark && found.low >= -slack && found.high <= white + slack) return {0, white};
    refuse_range(formatted("its {} values go from {:g} to {:g}, so it is unclear which stand for black and white",
                           is_floating(values_) ? "floating-point" : formatted("{}-bit", 8 * values_.elemSize1()),
                           found.low, found.high));
    return {found.low, std::max(found.high, found.low + slack)};  // for `check`, which goes on
  }

  void reduce_to_bytes() {
    if (values_.channels() == 4) {
      cv::Mat colours(values_.size(), CV_MAKETYPE(values_.depth(), 3));
      cv::mixChannels(values_, colours, std::vector{0, 0, 1, 1, 2, 2});
      values_ = colours;
    }
    if (is_floating(values_) && !cv::checkRange(values_)) throw Unreadable("some of its values are NaN or infinite");
    Range range{0, full_scale()};
    if (!format_.white) {
      const Range found = extremes_of(values_);
      // The range of 16 bits says nothing about floats from 0 to 1, which it would make black.
      const std::optional<Range>& given = settings_.value_range;
      const bool applies = given && (!is_floating(values_) || given->high != 65535 || found.high > 1);
      range = applies ? given.value() : guess_range(found);
      const double slack = (range.high - range.low) / 510;
      if (found.low < range.low - slack || found.high > range.high + slack) {
        node_.report(
            {"values_clipped", Action::repaired, name_, 0,
             formatted("its values go from {:g} to {:g}, and are clipped to `value_range`", found.low, found.high)});
      }
    }
    if (format_.is_inverted) std::swap(range.low, range.high);
    const double gain = 255 / (range.high - range.low);
    // Far larger values would overflow on their way to a byte.
    if (cv::Mat flat = values_.reshape(1); is_floating(flat)) cv::min(flat, std::max(range.low, range.high), flat);
    values_.convertTo(values_, CV_8U, gain, -range.low * gain);
  }

  // The library has kept only the upper byte of each value.
  void check_converted() const {
    const std::optional<Range>& range = settings_.value_range;
    const double most = extremes_of(values_).high;
    if (range ? range->low != 0 || range->high != 65535 : most > 0 && most < 64) {
      give_up("a TIFF that uses only a part of its 16 bits, and whose channels are not interleaved RGB", "");
    }
  }

  void composite(cv::Mat& rgb) const {
    std::array<int, 3> background{};
    std::ranges::transform(settings_.background.rgb, background.begin(), [](float level) { return cvRound(level); });
    const bool is_premultiplied = format_.alpha == AlphaKind::premultiplied;
    int contrast = 0;
    for (int y = 0; y < rgb.rows; ++y) {
      std::uint8_t* level = rgb.ptr(y);
      for (const int alpha : std::span(alpha_.ptr(y), std::size_t(rgb.cols))) {
        for (const int behind : background) {
          const int mixed = (*level * (is_premultiplied ? 255 : alpha) + behind * (255 - alpha) + 127) / 255;
          contrast = std::max(contrast, std::abs(mixed - behind));
          *level++ = std::uint8_t(std::min(mixed, 255));
        }
      }
    }
    if (const auto [least, most] = extremes_of(alpha_); contrast < 4 && most - least > 127) {
      node_.report({"drawing_invisible", Action::refused, name_, 0,
                    "it is drawn in its alpha channel, in the background's colour, so nothing of it would be seen\n  "
                    "give every decoder another `background`, as in background = [128, 128, 128]"});
    }
  }

  const LevelSettings& settings_;
  SampleFormat format_;
  Node node_;
  std::string name_;
  cv::Mat values_;  // grey, BGR or BGRA
  cv::Mat alpha_;
};

}  // namespace

void decode_whole_image(Sample& sample, Bytes file, const LevelSettings& settings, const Node& node) {
  const WholeImage image(file, settings, node, sample.file());
  sample.remove("encoded");
  const cv::Size size = image.size();
  cv::Mat rgb(size, CV_8UC3, sample.add<std::uint8_t>("image", Meaning::image, {size.height, size.width, 3}).data());
  image.write(rgb);
}

}  // namespace flowrun::decode
