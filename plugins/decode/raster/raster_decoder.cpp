#include <algorithm>
#include <cmath>
#include <flowrun/stage.hpp>
#include <limits>
#include <opencv2/core/utils/logger.hpp>
#include <utility>

#include "formats/bytes.hpp"
#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/decode/box_fitting.hpp"
#include "plugins/decode/raster/array_raster.hpp"
#include "plugins/decode/raster/picture_raster.hpp"
#include "plugins/decode/raster/tiff_raster.hpp"
#include "plugins/decode/raster_kind.hpp"

namespace flowrun::decode {
namespace {

// False if a value is no whole number of that type.
template <class T>
bool narrow_to(std::span<const float> values, const Tensor& target) {
  auto whole = target.values<T>().begin();
  for (const float value : values) {
    if (value != std::floor(value) || value < std::numeric_limits<T>::min() || value > std::numeric_limits<T>::max()) {
      return false;
    }
    *whole++ = T(value);
  }
  return true;
}

class RasterDecoder {
 public:
  void describe(Schema& schema) {
    schema
        .summary(
            "Turn a file's bytes into a raster, with all its bits and channels. It reads TIFF, PNG, MATLAB and NumPy "
            "files, and the other formats of `decoder`. The values stay as they are stored. Boxes are clipped to the "
            "raster.")
        .needs(Meaning::encoded)
        .removes("encoded")
        .makes("input", Meaning::raster);
    schema.example("channels = 3");
    schema.param("channels", channels_, "How many each file has. A file with another number is unreadable.")
        .between(1, 65535)
        .required();
    schema.param("pick", pick_, "The channels to keep, in this order, counted from 0. All if empty.").at_least(0);
    schema
        .param("dtype", dtype_,
               "The type that every file must have, and that the raster keeps. `float32` stands for all types but the "
               "other three. `any` makes float32 of every file.")
        .one_of({"any", "uint8", "uint16", "int16", "float32"});
    schema.param("replace_nan", replacement_, "The value for NaN and infinity. If not set, such a file is unreadable.")
        .between(-1e38, 1e38);
    schema.param("pages", pages_, "For a TIFF of several pages: take the first, or all as channels.")
        .one_of({"refuse", "first", "channels"});
    schema.param("variable", variable_, "The array in a MAT-file. If empty, its only one that is no scalar.");
    schema
        .param("axes", axes_,
               "The order of three axes: height, width and channels, or the channels first. `auto` takes the end that "
               "fits `channels`.")
        .one_of({"auto", "hwc", "chw"});
    schema.param("stated_size", stated_size_, "As for `decoder`.").one_of({"scale", "ignore"});
    schema
        .param("max_megapixels", max_megapixels_,
               "A larger file is refused. The pixels count once for every four channels.")
        .above(0)
        .operational();
  }

  void setup(Setup& setup) {
    if (!pick_.empty() && std::ranges::max(pick_) >= channels_) {
      throw Refusal(formatted("`pick` names the channel {}, and the files have {}\n  count them from 0",
                              std::ranges::max(pick_), channels_));
    }
    node_ = setup.node;
    for (const DType own : {DType::of<std::uint8_t>(), DType::of<std::uint16_t>(), DType::of<std::int16_t>()}) {
      if (own.name() == dtype_) type_ = own;
    }
    const std::string& id = setup.run[&contract::Run::node].text();
    Value& field = setup.stream.entry(&contract::Stream::fields).entry("input");
    field.entry(&contract::FieldDescription::decoded_by) = id;
    field.entry(&contract::FieldDescription::shape) =
        Value::list({pick_.empty() ? channels_ : std::ssize(pick_), 0, 0});
    if (type_ != DType::of<float>()) field.entry(&contract::FieldDescription::dtype) = dtype_;
    setup.stream.entry(&contract::Stream::decoding) = value_keys();
    if (!setup.stream.contains(&contract::Stream::input_reader)) {
      setup.stream.entry(&contract::Stream::input_reader) = Value::table({{"stage", "image_files"}, {"arrays", true}});
    }
    const std::size_t dot = id.find('.');
    setup.suggest({{"decoding", "storage"},
                   "keep decoded rasters in memory, as far as they fit",
                   {formatted(R"({}.cache={{stage="cache", after="{}"}})", id.substr(0, dot), id.substr(dot + 1))}});
    setup.suggest({{"decoding"}, "store the files without compression, or cut them to the size that the model takes"});
    cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);
  }

  void apply(Sample& sample, Random& /*random*/) const {
    const Bytes file = sample.read("encoded").values<const std::uint8_t>();
    const RasterLimit limit{max_megapixels_, sample.file()};
    // Only a MAT-file of version 4 has no mark.
    const bool is_matlab = characters(file).starts_with("MATLAB") || lower(limit.file).ends_with(".mat");
    ImageHeader header;
    StoredRaster raster;
    if (is_matlab || characters(file).starts_with("\x93NUMPY")) {
      const auto arrays = read::ArrayFile::open(limit.file, std::string(characters(file)));
      raster = array_raster(arrays->choose_input(variable_, ""), axes_, channels_, limit);
    } else {
      header = read_image_header(file);
      raster = read_image(sample, file, header.size, limit);
    }
    header.size = raster.size;
    pick_channels(raster);
    // `fit_boxes_and_turn` knows the pixels by this name.
    store(raster, is_matlab, sample.add("image", Meaning::raster, type_, raster.shape()), limit.file);
    sample.remove("encoded");
    fit_boxes_and_turn(sample, header, stated_size_ == "scale", node_);
    sample.rename("image", "input");
  }

 private:
  // For a run without a validation chain, whose inputs `predict` must decode alike.
  Value value_keys() const {
    Value keys = Value::table({{"stage", "raster_decoder"},
                               {"channels", channels_},
                               {"pick", Value::list(pick_)},
                               {"dtype", dtype_},
                               {"pages", pages_},
                               {"variable", variable_},
                               {"axes", axes_}});
    if (replacement_) keys.entry("replace_nan") = *replacement_;
    return keys;
  }

  StoredRaster read_image(const Sample& sample, Bytes file, Size size, const RasterLimit& limit) const {
    if (format_of(file) == ImageFormat::tiff) {
      const Pages pages = pages_ == "first" ? Pages::first : pages_ == "channels" ? Pages::channels : Pages::refuse;
      return read_tiff_raster(file, pages, limit);
    }
    limit.check(std::uint64_t(size.width), std::uint64_t(size.height), std::uint64_t(read_raster_kind(file).channels));
    return is_jpeg(file) ? read_jpeg_raster(sample, file, size, channels_ == 1) : read_picture_raster(file);
  }

  void pick_channels(StoredRaster& raster) const {
    if (std::ssize(raster.channels) != channels_) {
      throw Unreadable(formatted("it has {}, and the decoder's `channels` says {}",
                                 counted(std::ssize(raster.channels), "channel"), channels_));
    }
    if (pick_.empty()) return;
    const std::vector<const std::byte*> all = std::exchange(raster.channels, {});
    for (const std::int64_t channel : pick_) raster.channels.push_back(all[std::size_t(channel)]);
  }

  // MATLAB stores whole numbers in the smallest type that holds them, so there only the values can tell.
  void store(const StoredRaster& raster, bool is_matlab, const Tensor& target, const std::string& file) const {
    if (dtype_ != "any" && !is_matlab && raster_dtype(raster.dtype) != type_) {
      throw Unreadable(formatted(
          "its values are {}, and the decoder's `dtype` says {}; if their scale is the same, set dtype = \"any\"",
          raster.dtype.name(), dtype_));
    }
    if (type_ == DType::of<float>()) {
      raster.copy_to(target);
      return check_floats(target.values<float>(), raster.dtype, file);
    }
    if (type_ == raster.dtype) return raster.copy_to(target);
    std::vector<float> values(target.shape.elements());
    raster.copy_to({values.data(), DType::of<float>(), target.shape});
    const auto narrow = dtype_ == "uint8"    ? narrow_to<std::uint8_t>
                        : dtype_ == "uint16" ? narrow_to<std::uint16_t>
                                             : narrow_to<std::int16_t>;
    if (!narrow(values, target)) {
      throw Unreadable(formatted("its values do not fit the decoder's `dtype`, {}; set dtype = \"any\"", dtype_));
    }
  }

  void check_floats(std::span<float> values, DType stored, const std::string& file) const {
    if (stored.code != FLOWRUN_FLOAT) {
      if (stored.bits <= 16 || std::ranges::none_of(values, [](float value) { return std::abs(value) > 0x1p24F; })) {
        return;
      }
      return node_.report({"values_rounded", Action::repaired, file, 0,
                           formatted("its {} values go past 16,777,216, and are rounded to float32", stored.name())});
    }
    const auto is_faulty = [](float value) { return !std::isfinite(value); };
    const std::int64_t faulty = std::ranges::count_if(values, is_faulty);
    if (faulty == 0) return;
    const std::string fault = formatted("{} of its values are NaN, or infinite as float32", with_commas(faulty));
    if (!replacement_) throw Unreadable(fault + "; the decoder's `replace_nan` can give them a value");
    std::ranges::replace_if(values, is_faulty, float(*replacement_));
    node_.report({"nan_replaced", Action::repaired, file, 0, formatted("{}, and become {}", fault, *replacement_)});
  }

  std::int64_t channels_ = 1;
  std::vector<std::int64_t> pick_;
  std::string dtype_ = "any";
  std::optional<double> replacement_;
  std::string pages_ = "refuse";
  std::string variable_;
  std::string axes_ = "auto";
  std::string stated_size_ = "scale";
  double max_megapixels_ = 256;
  DType type_ = DType::of<float>();
  Node node_;
};

}  // namespace
}  // namespace flowrun::decode

FLOWRUN_STAGE("raster_decoder", flowrun::decode::RasterDecoder)
