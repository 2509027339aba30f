#include <flowrun/stage.hpp>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/augment/raster_checks.hpp"

namespace flowrun::augment {
namespace {

class Normalize {
 public:
  void describe(Schema& schema) {
    schema
        .summary(
            "Make the batch hold (level - mean) / std. The defaults are ImageNet's. It acts last wherever it stands, "
            "so stages after it still see levels of 255. Without it, the batch holds those levels. A raster has no "
            "defaults, and becomes float32 at once.")
        .needs(Meaning::image)
        .needs(Meaning::raster)
        .keeps_geometry();
    schema.param("mean", mean_, "In levels of 255.").between(0, 255);
    schema.param("std", deviation_, "In levels of 255.").above(0).at_most(255);
    schema
        .param("channel_mean", channel_means_,
               "For a raster: the mean of each channel, in its own units. `flowrun check` prints them.")
        .between(-1e38, 1e38);
    schema.param("channel_std", channel_deviations_, "For a raster: the deviation of each channel.")
        .between(1e-37, 1e38);
  }

  void setup(Setup& setup) {
    const auto are_fractions = [](const Color& color) {
      return std::ranges::max(color.rgb) > 0 && std::ranges::max(color.rgb) < 1;
    };
    Value& fields = setup.stream.entry(&contract::Stream::fields);
    const auto is_image = [](const Value& field) {
      return field[&FieldDescription::meaning] == Value(name_of(Meaning::image));
    };
    has_images_ = !has_raster(setup) || std::ranges::any_of(fields.items(), is_image);
    const bool is_for_rasters = !channel_means_.empty() || !channel_deviations_.empty();
    if (!has_images_ && (mean_ != imagenet_mean || deviation_ != imagenet_deviation)) {
      throw Refusal("`mean` and `std` are for 8-bit RGB, and it gets a raster\n  set `channel_mean` and `channel_std`");
    }
    if (is_for_rasters && !has_raster(setup)) {
      throw Refusal("`channel_mean` and `channel_std` are for rasters, and it gets an image\n  set `mean` and `std`");
    }
    if (are_fractions(mean_) || are_fractions(deviation_)) {
      throw Refusal("mean or std is for levels from 0 to 1, and flowrun's run to 255\n  multiply it by 255");
    }
    for (const std::string& name : fields.keys()) {
      Value& field = fields.entry(name);
      const bool takes_raster = is_raster(field) && (is_for_rasters || !has_images_);
      if (!takes_raster && !is_image(field)) continue;
      if (field.contains(&FieldDescription::normalization) || field[&FieldDescription::mean].size() > 0) {
        throw Refusal("\"" + name + "\" is normalised already\n  keep one `normalize`");
      }
      if (takes_raster) {
        describe_raster(name, field);
      } else {
        field.entry(&FieldDescription::normalization) =
            Value::table({{"mean", Value::list(mean_.rgb)}, {"std", Value::list(deviation_.rgb)}});
      }
    }
  }

  void apply(Sample& sample, Random& /*random*/) const {
    if (has_images_) sample.normalize(mean_, deviation_);
    for (const std::string& name : rasters_) {
      const Field raster = sample.read(name);
      if (raster.shape.rank() != 3 || raster.shape[0] != std::ssize(channel_means_)) {
        throw Refusal(formatted("\"{}\" is {}, and `channel_mean` has {}\n  give it one for each channel", name,
                                raster.shape.text(), counted(std::ssize(channel_means_), "number")));
      }
      if (raster.dtype == DType::of<float>()) {
        const Field own = sample.edit(name);
        standardize<float>(own, own);
        continue;
      }
      const SampleCopy before = sample.copy();  // keeps the values while the field is replaced
      const Field result = sample.add(name, Meaning::raster, DType::of<float>(), raster.shape);
      if (raster.dtype == DType::of<std::uint8_t>()) standardize<std::uint8_t>(raster, result);
      if (raster.dtype == DType::of<std::uint16_t>()) standardize<std::uint16_t>(raster, result);
      if (raster.dtype == DType::of<std::int16_t>()) standardize<std::int16_t>(raster, result);
    }
  }

 private:
  using FieldDescription = contract::FieldDescription;

  static constexpr Color imagenet_mean{{123.675F, 116.28F, 103.53F}};
  static constexpr Color imagenet_deviation{{58.395F, 57.12F, 57.375F}};

  void describe_raster(const std::string& name, Value& field) {
    const Value& shape = field[&FieldDescription::shape];
    const std::int64_t channels = shape.size() > 0 ? shape.items()[0].integer() : std::ssize(channel_means_);
    if (channels == 0 || std::ssize(channel_means_) != channels || std::ssize(channel_deviations_) != channels) {
      throw Refusal(
          formatted("\"{}\" is a raster of {}, for which there are no defaults\n  give `channel_mean` and "
                    "`channel_std` a number for each; without this stage, `flowrun check` prints them",
                    name, counted(channels, "channel")));
    }
    field.entry(&FieldDescription::mean) = Value::list(channel_means_);
    field.entry(&FieldDescription::std) = Value::list(channel_deviations_);
    field.erase(&FieldDescription::dtype);
    rasters_.push_back(name);
  }

  template <class T>
  void standardize(const Tensor& raster, const Tensor& result) const {
    for (std::size_t channel = 0; channel < channel_means_.size(); ++channel) {
      const T* from = raster.row(std::int64_t(channel)).values<const T>().data();
      const std::span<float> to = result.row(std::int64_t(channel)).values<float>();
      const auto mean = float(channel_means_[channel]);
      const auto gain = float(1 / channel_deviations_[channel]);
      for (std::size_t i = 0; i < to.size(); ++i) to[i] = (float(from[i]) - mean) * gain;
    }
  }

  Color mean_ = imagenet_mean;
  Color deviation_ = imagenet_deviation;
  std::vector<double> channel_means_;
  std::vector<double> channel_deviations_;
  bool has_images_ = true;
  std::vector<std::string> rasters_;
};

}  // namespace
}  // namespace flowrun::augment

FLOWRUN_STAGE("normalize", flowrun::augment::Normalize)
