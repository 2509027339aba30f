#include <algorithm>
#include <flowrun/stage.hpp>
#include <opencv2/core/utils/logger.hpp>

#include "formats/formatted.hpp"
#include "plugins/decode/baseline/layout.hpp"
#include "plugins/decode/box_fitting.hpp"
#include "plugins/decode/image_header.hpp"
#include "plugins/decode/jpeg_source.hpp"
#include "plugins/decode/whole_image.hpp"

namespace flowrun::decode {
namespace {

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
    schema.param("value_range", levels_.value_range,
                 "The values for black and white in an image of more than 8 bits. If not set, they are 0 and 65535, or "
                 "0 and 1 for floats, and an image that does not bear that out is refused.");
    schema
        .param("alpha", levels_.alpha, "Whether a transparent image is composited on `background`, or loses its alpha.")
        .one_of({"composite", "ignore"});
    schema.param("background", levels_.background, "What shows through a transparent image.").between(0, 255);
    schema.param("unmarked_cmyk", unmarked_cmyk_, "How a CMYK JPEG without Adobe's marker stores its inks.")
        .one_of({"inverted", "plain"});
    schema
        .param("stated_size", stated_size_,
               "If an annotation states another size than its image has: whether its boxes are scaled from that size, "
               "or are right as they are.")
        .one_of({"scale", "ignore"});
    schema
        .param("entry_points", remembers_,
               "Remember where decoding can start within each JPEG, in up to 2 kB, so that later crops of it are "
               "quicker. It changes no pixel.")
        .operational();
  }

  void setup(Setup& setup) {
    if (levels_.value_range && levels_.value_range->low >= levels_.value_range->high) {
      throw Refusal("`value_range` is empty\n  give the values for black and white, as in value_range = [0, 4095]");
    }
    node_ = setup.node;
    setup.stream.entry(&contract::Stream::decoding) = pixel_keys();
    offers_files_ = setup.run[&contract::Run::images] == Value("jpeg");
    if (remembers_ && !offers_files_) entries_ = std::make_shared<EntryStore>(node_);
    setup.stream.entry(&contract::Stream::fields).entry("image").entry(&contract::FieldDescription::decoded_by) =
        setup.run[&contract::Run::node];
    const std::string& id = setup.run[&contract::Run::node].text();
    const std::size_t dot = id.find('.');
    if (setup.run[&contract::Run::device] == Value("cuda") && !offers_files_) {
      setup.suggest({{"decoding"}, "decode on the GPU", {"run.images=jpeg"}});
    }
    setup.suggest({{"decoding", "storage"},
                   "keep decoded images in memory, as far as they fit",
                   {formatted(R"({}.cache={{stage="cache", after="{}"}})", id.substr(0, dot), id.substr(dot + 1))}});
    setup.suggest(
        {{"decoding"}, "store the photos as baseline JPEGs, at no more than twice the size that the model takes"});
    cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);
  }

  void apply(Sample& sample, Random& /*random*/) const {
    Bytes file = sample.read("encoded").values<const std::uint8_t>();
    ImageHeader header = read_image_header(file);
    check_size(sample, header.size);
    if (const ImageFormat format = format_of(file); format == ImageFormat::jpeg) {
      if (header.lacks_end) file = add_end_marker(sample, file);
      sample.attach(
          "image",
          std::make_unique<JpegSource>(file, header.size, offers_files_ && read_layout(file), unmarked_cmyk_ == "plain",
                                       entries_ ? entries_->find(file, header.size) : nullptr),
          "encoded");
    } else {
      decode_whole_image(sample, file, levels_, node_);
      if (format == ImageFormat::tiff && header.orientation != 1) {
        // OpenCV has turned it already, and its boxes may not be. This undoes that in the plan alone.
        sample.warp_only("image", upright_map(header).inverse(), header.size);
      }
      const Shape shape = sample.find("image").value().shape;
      header.size = {int(shape[1]), int(shape[0])};
    }
    fit_boxes_and_turn(sample, header, stated_size_ == "scale", node_);
  }

 private:
  // For a run without a validation chain, whose inputs `predict` must decode alike.
  Value pixel_keys() const {
    Value keys = Value::table({{"alpha", levels_.alpha},
                               {"background", Value::list(levels_.background.rgb)},
                               {"unmarked_cmyk", unmarked_cmyk_}});
    if (const auto& range = levels_.value_range) keys.entry("value_range") = Value::list({range->low, range->high});
    return keys;
  }

  void check_size(const Sample& sample, Size size) const {
    if (double(size.width) * size.height <= max_megapixels_ * 1e6) return;
    throw Refusal(
        formatted("{} is {} by {} pixels, over the limit of {} megapixels\n  shrink it, or raise max_megapixels",
                  sample.file(), size.width, size.height, max_megapixels_));
  }

  // Every decoder, a device's too, then gets a sound file.
  Bytes add_end_marker(Sample& sample, Bytes file) const {
    std::vector<std::uint8_t> whole(file.size() + 2, 0xFF);
    std::ranges::copy(file, whole.begin());
    whole.back() = 0xD9;
    require_whole_jpeg(whole);
    node_.report({"end_marker_missing", Action::repaired, sample.file(), 0,
                  "the JPEG lacks its end marker, but has all its pixels"});
    const auto stored = sample.add<std::uint8_t>("encoded", Meaning::encoded, {std::ssize(whole)});
    std::ranges::copy(whole, stored.begin());
    return stored;
  }

  double max_megapixels_ = 256;
  LevelSettings levels_;
  std::string unmarked_cmyk_ = "inverted";
  std::string stated_size_ = "scale";
  bool remembers_ = true;
  std::shared_ptr<EntryStore> entries_;
  Node node_;
  bool offers_files_ = false;
};

}  // namespace
}  // namespace flowrun::decode

FLOWRUN_STAGE("decoder", flowrun::decode::Decoder)
