#include <algorithm>
#include <flowrun/stage.hpp>
#include <format>
#include <opencv2/core/utils/logger.hpp>
#include <opencv2/imgcodecs.hpp>

#include "plugins/decode/baseline/layout.hpp"
#include "plugins/decode/image_header.hpp"
#include "plugins/decode/jpeg_source.hpp"

namespace flowrun::decode {
namespace {

// From the image as it is stored to the image upright.
Affine upright_map(int orientation, Size upright) {
  Affine map = orientation >= 5 ? Affine::transpose() : Affine{};
  const int mirrors = (orientation - 1) % 4;
  if (mirrors == 1 || mirrors == 2) map = map.then(Affine::mirror_x(upright.width));
  if (mirrors >= 2) map = map.then(Affine::mirror_y(upright.height));
  return map;
}

// Zero if the annotation gives none.
Size stated_size(const Sample& sample) {
  const Value size = sample.attributes()["stated_size"];
  return size.size() == 2 ? Size{int(size.items()[0].integer()), int(size.items()[1].integer())} : Size{};
}

class Decoder {
 public:
  void describe(Schema& schema) {
    schema
        .summary(
            "Turn a file's bytes into an upright RGB image. The content decides the format. A JPEG is only checked "
            "here, and later decoded as far as it is seen; other formats are decoded at once, by OpenCV. Boxes are "
            "clipped to the image.")
        .needs(Meaning::encoded)
        .removes("encoded")
        .makes("image", Meaning::image);
    schema.param("max_megapixels", max_megapixels_, "A larger image is refused.").above(0).operational();
  }

  void setup(Setup& setup) {
    node_ = setup.node;
    offers_files_ = setup.run["images"] == Value("jpeg");
    setup.stream.entry("fields").entry("image").entry("decoded_by") = setup.run["node"];
    const std::string& id = setup.run["node"].text();
    const std::size_t dot = id.find('.');
    if (setup.run["device"] == Value("cuda") && !offers_files_) {
      setup.suggest({{"decoding"}, "decode on the GPU", {"run.images=jpeg"}});
    }
    setup.suggest({{"decoding", "storage"},
                   "keep decoded images in memory, as far as they fit",
                   {std::format(R"({}.cache={{stage="cache", after="{}"}})", id.substr(0, dot), id.substr(dot + 1))}});
    setup.suggest(
        {{"decoding"}, "store the photos as baseline JPEGs, at no more than twice the size that the model takes"});
    cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);
  }

  void apply(Sample& sample, Random& /*random*/) const {
    const Bytes file = sample.read("encoded").values<const std::uint8_t>();
    const ImageHeader header = read_image_header(file);
    check_size(sample, header.size);
    if (is_jpeg(file)) {
      sample.attach("image", std::make_unique<JpegSource>(file, header.size, offers_files_ && read_layout(file)),
                    "encoded");
    } else {
      decode_now(sample, file, header.orientation);
    }
    const Size stated = stated_size(sample);
    const bool turned_with_boxes = turn_upright(sample, header, stated);
    if (const Size size = sample.size(); stated != Size{} && stated != size && !turned_with_boxes) {
      node_.report({"size_mismatch", Action::noted, sample.file(), 0,
                    std::format("it is {} by {}, but its annotation says {} by {}; its boxes are not scaled",
                                size.width, size.height, stated.width, stated.height)});
    }
    clip_boxes(sample);
  }

 private:
  void check_size(const Sample& sample, Size size) const {
    if (double(size.width) * size.height <= max_megapixels_ * 1e6) return;
    throw Refusal(
        std::format("{} is {} by {} pixels, over the limit of {} megapixels\n  shrink it, or raise max_megapixels",
                    sample.file(), size.width, size.height, max_megapixels_));
  }

  // True if the boxes were turned too.
  bool turn_upright(Sample& sample, const ImageHeader& header, Size stated) const {
    const auto [stored, orientation] = header;
    if (orientation == 1) return false;
    const Size upright = header.upright();
    if (upright != stored && stated == stored) {
      node_.report({"boxes_turned", Action::repaired, sample.file(), 0,
                    "its boxes were drawn before its EXIF rotation, and are turned with it"});
      clip_boxes(sample);
      sample.warp(upright_map(orientation, upright), upright);
      return true;
    }
    sample.warp_only("image", upright_map(orientation, upright), upright);
    return false;
  }

  static void decode_now(Sample& sample, Bytes file, int orientation) {
    cv::Mat image;
    try {
      image = cv::imdecode(cv::_InputArray(file.data(), int(file.size())),
                           cv::IMREAD_COLOR_RGB | (orientation != 1 ? cv::IMREAD_IGNORE_ORIENTATION : 0));
    } catch (const cv::Exception& error) {
      throw Unreadable("the image is damaged: " + error.err);
    }
    if (image.empty()) throw Unreadable("it is damaged, or cut short");
    sample.remove("encoded");
    const auto pixels = sample.add<std::uint8_t>("image", Meaning::image, {image.rows, image.cols, 3});
    image.copyTo(cv::Mat(image.size(), CV_8UC3, pixels.data()));
  }

  void clip_boxes(Sample& sample) const {
    const Size size = sample.size();
    const Box whole{0, 0, float(size.width), float(size.height)};
    bool any = false;
    for (const Box& box : sample.boxes()) {
      const Box inside = intersection(box, whole);
      if (inside == box) continue;
      any = true;
      const bool lost = inside.area() == 0;
      node_.report({lost ? "box_outside_image" : "box_clipped", lost ? Action::skipped : Action::repaired,
                    sample.file(), 0,
                    std::format("the box ({}, {}, {}, {}) {} the image of {} by {}", box.x0, box.y0, box.x1, box.y1,
                                lost ? "lies outside" : "reaches past", size.width, size.height)});
    }
    if (any) sample.warp(Affine{});
  }

  double max_megapixels_ = 256;
  Node node_;
  bool offers_files_ = false;
};

}  // namespace
}  // namespace flowrun::decode

FLOWRUN_STAGE("decoder", flowrun::decode::Decoder)
