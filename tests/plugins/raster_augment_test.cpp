// Rasters through the stages that move pixels, against 8-bit images that take the same way.
#include "formats/formatted.hpp"
#include "tests/support/files.hpp"
#include "tests/support/pictures.hpp"

namespace flowrun::test {
namespace {

using RasterChain = std::vector<std::pair<std::string, std::string>>;  // stages and their parameters

const cv::Size raster_size(48, 40);

Value raster_stream() {
  const Value input = Value::table({{"meaning", "raster"},
                                    {"shape", Value::list({3, raster_size.height, raster_size.width})},
                                    {"size", Value::list({raster_size.width, raster_size.height})}});
  return Value::table({{"fields", Value::table({{"input", input}})}});
}

// A generated scene as an image if `depth` is negative, and otherwise as a raster of `gain` times its levels.
OwnedSample scene_as(int depth, double gain, std::uint64_t seed) {
  cv::Mat picture;
  cv::GaussianBlur(scene(raster_size, seed), picture, {}, 1.5);
  picture.convertTo(picture, -1, 0.9, 12);  // a cubic overshoots, and only whole numbers would be clamped
  OwnedSample sample;
  sample.set_boxes(std::array{Box{10, 10, 40, 30}});
  if (depth < 0) {
    const auto levels = sample.add<std::uint8_t>("image", Meaning::image, {picture.rows, picture.cols, 3});
    std::copy_n(picture.data, levels.size(), levels.begin());
    return sample;
  }
  const DType dtype = depth == CV_16U ? DType::of<std::uint16_t>() : DType::of<float>();
  const Field raster = sample.add("input", Meaning::raster, dtype, {3, picture.rows, picture.cols});
  for (int channel = 0; channel < 3; ++channel) {
    cv::Mat levels;
    cv::extractChannel(picture, levels, channel);
    levels.convertTo(cv::Mat(raster_size, depth, raster.row(channel).data), depth, gain);
  }
  return sample;
}

OwnedSample scene_through(std::span<const Harness> stages, const RasterChain& chain, int depth, double gain,
                          std::uint64_t seed) {
  OwnedSample sample = scene_as(depth, gain, seed);
  for (std::size_t i = 0; i < stages.size(); ++i) {
    if (chain[i].first != "mosaic") {
      stages[i].apply(sample, 20 * seed + i);
      continue;
    }
    std::vector<OwnedSample> others;
    for (std::uint64_t other = 1; other <= 3; ++other) {
      others.push_back(scene_through(stages.first(i), chain, depth, gain, seed + 100 * other));
    }
    stages[i].apply_with_partners(sample, {others[0], others[1], others[2]}, seed);
  }
  return sample;
}

cv::Mat raster_as_floats(const Sample& sample, int depth) {
  const Field raster = sample.read("input");
  std::vector<cv::Mat> planes(3);
  for (int channel = 0; cv::Mat& plane : planes) {
    cv::Mat(sample.height(), sample.width(), depth, raster.row(channel++).data).convertTo(plane, CV_32F);
  }
  cv::Mat merged;
  cv::merge(planes, merged);
  return merged;
}

// The image is rounded to 8 bits, and the two paths filter a turned picture and its edge differently. The float raster
// is the reference for the 16-bit one, whose low byte would be off by 64 on average if it were lost.
TEST(RasterAugmenters, AgreeWithTheImageKeepTheLowBitsAndAnnounceTheTrueShape) {
  const std::vector<RasterChain> chains{
      {{"random_crop", "area = [0.4, 1]"}, {"flip", ""}, {"resize", "width = 31\nheight = 37"}},
      {{"expand", "max_ratio = 1.5"}, {"iou_crop", ""}, {"letterbox", "size = 56\nfill = 0"}},
      {{"rotate", "probability = 1\ndegrees = [-180, 180]\nfit = true"}, {"center_crop", "size = 36"}},
      {{"pad", "border = [3, 5]"}, {"flip", "direction = 'vertical'"}, {"random_crop", "size = 33"}},
      {{"resize", "longer_side = 60\nfilter = 'bicubic'"},
       {"mosaic", "size = 80\nfill = 0"},
       {"affine", "degrees = [-30, 30]\nscale = [0.8, 1.2]\nshear_x = [-10, 10]\nsize = 48"}}};
  for (const RasterChain& chain : chains) {
    const bool turns = chain.front().first == "rotate" || chain.back().first == "affine";
    std::vector<Harness> stages;
    for (const auto& [stage, keys] : chain) {
      stages.emplace_back(stage, keys, stages.empty() ? raster_stream() : stages.back().stream());
    }
    for (std::uint64_t seed = 1; seed <= 6; ++seed) {
      SCOPED_TRACE(formatted("{}, seed {}", chain[0].first, seed));
      const OwnedSample deep = scene_through(stages, chain, CV_16U, 257, seed);
      EXPECT_EQ(Value::list(deep.read("input").shape), stages.back().stream()["fields"]["input"]["shape"]);
      const cv::Mat exact = raster_as_floats(scene_through(stages, chain, CV_32F, 1, seed), CV_32F);
      cv::Mat image;
      pixels_of(scene_through(stages, chain, -1, 1, seed)).convertTo(image, CV_32F);
      ASSERT_EQ(image.size(), exact.size());
      EXPECT_LT(cv::norm(exact, image, cv::NORM_L1) / double(3 * image.total()), turns ? 2 : 0.5);
      EXPECT_LT(largest_difference(raster_as_floats(deep, CV_16U), 257 * exact), 1.5);
    }
  }
}

TEST(RasterAugmenters, ASizeThatMayVaryIsNotPromised) {
  for (const auto& [stage, keys] : RasterChain{{"random_crop", ""},
                                               {"random_crop", "size = 16\nprobability = 0.5"},
                                               {"expand", ""},
                                               {"iou_crop", ""},
                                               {"rotate", "fit = true"},
                                               {"mosaic", "size = 64\nprobability = 0.5"},
                                               {"resize", "sizes = [16, 32]"}}) {
    EXPECT_EQ(Harness(stage, keys, raster_stream()).stream()["fields"]["input"]["shape"], Value::list({3, 0, 0}))
        << stage;
  }
  EXPECT_EQ(Harness("pad", "border = [3, 5]", raster_stream()).stream()["fields"]["input"]["shape"],
            Value::list({3, 50, 54}));
}

TEST(RasterAugmenters, WhatIsMeantForRgbIsNeverAppliedSilently) {
  const auto refusal = [](const char* stage, const char* keys) {
    return message_of([&] { const Harness opened(stage, keys, raster_stream()); });
  };
  EXPECT_THAT(refusal("normalize", ""), mentions("3 channels", "no defaults", "channel_mean"));
  EXPECT_THAT(refusal("normalize", "channel_mean = [1, 2]\nchannel_std = [1, 2]"), mentions("3 channels"));
  EXPECT_THAT(refusal("normalize", "mean = 100"), mentions("are for 8-bit RGB"));
  EXPECT_THAT(refusal("rand_augment", ""), mentions("raster"));
  EXPECT_THAT(refusal("batcher", "size = 2\ndtype = 'float16'"), mentions("is a raster"));
  EXPECT_THAT(Harness("rotate", "fill = 9", raster_stream()).stream()["warnings"].texts(),
              ::testing::ElementsAre(mentions("`fill`")));
}

}  // namespace
}  // namespace flowrun::test
