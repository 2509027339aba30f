// What the augmenters of today's recipes choose and refuse, and their pixels against OpenCV's. `tools/verify/run
// augmenters` compares them with Pillow, torchvision and timm, whose definitions they follow.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>

#include "formats/formatted.hpp"
#include "tests/support/files.hpp"
#include "tests/support/pictures.hpp"

namespace flowrun::test {
namespace {

OwnedSample sample_showing(const cv::Mat& image) {
  OwnedSample sample;
  const auto levels = sample.add<std::uint8_t>("image", Meaning::image, {image.rows, image.cols, 3});
  std::copy_n(image.data, levels.size(), levels.begin());
  return sample;
}

cv::Mat augmented(const cv::Mat& image, const Harness& stage, std::uint64_t seed = 0) {
  OwnedSample sample = sample_showing(image);
  stage.apply(sample, seed);
  return pixels_of(sample);
}

cv::Mat augmented(const cv::Mat& image, const std::string& stage, const std::string& parameters) {
  return augmented(image, Harness(stage, parameters));
}

std::string refusal_by(const std::string& stage, const std::string& parameters) {
  return message_of([&] { const Harness harness(stage, parameters); });
}

cv::Mat plain_image(cv::Size size, int level) { return cv::Mat(size, CV_8UC3, cv::Scalar::all(level)); }

double mean_gap(const cv::Mat& a, const cv::Mat& b) { return cv::norm(a, b, cv::NORM_L1) / double(3 * a.total()); }

// Of the pixels whose red has that level.
cv::Rect extent_of_level(const cv::Mat& image, int level) {
  cv::Mat red;
  cv::extractChannel(image, red, 0);
  const cv::Mat found = red == level;
  return cv::boundingRect(found);
}

template <class Change>
cv::Mat by_channel(const cv::Mat& image, const Change& change) {
  std::vector<cv::Mat> channels;
  cv::split(image, channels);
  for (cv::Mat& channel : channels) change(channel);
  cv::Mat result;
  cv::merge(channels, result);
  return result;
}

// What the stream says of the image after a stage that got it with that size.
Value image_announced_by(const std::string& stage, const std::string& parameters, Size size) {
  const Value image = Value::table({{"meaning", "image"}, {"size", Value::list({size.width, size.height})}});
  const Value stream = Value::table({{"fields", Value::table({{"image", image}})}});
  return Harness(stage, parameters, stream).stream()["fields"]["image"];
}

TEST(RecipeStages, ActAsOftenAsTheirProbabilitySays) {
  cv::Mat image;
  scene({160, 120}).convertTo(image, -1, 0.6, 40);
  cv::resize(image, image, {32, 24});
  const std::vector<std::pair<std::string, std::string>> stages{{"affine", "degrees = [20, 30]"},
                                                                {"autocontrast", ""},
                                                                {"equalize", ""},
                                                                {"gamma", "power = [2, 3]"},
                                                                {"grayscale", ""},
                                                                {"posterize", ""},
                                                                {"sharpen", "factor = [9, 9]"},
                                                                {"solarize", "threshold = [0, 40]"},
                                                                {"torchvision_jitter", "brightness = [1.2, 1.4]"}};
  for (const auto& [name, parameters] : stages) {
    const Harness stage(name, "probability = 0.3\n" + parameters);
    int changed = 0;
    for (std::uint64_t seed = 0; seed < 500; ++seed) {
      changed += largest_difference(augmented(image, stage, seed), image) > 0 ? 1 : 0;
    }
    EXPECT_NEAR(changed, 150, 40) << name;
  }
}

TEST(RecipeColors, TablesAreThoseOfArithmetic) {
  cv::Mat ramp(1, 256, CV_8UC3);
  for (int level = 0; level < 256; ++level) ramp.col(level).setTo(cv::Scalar::all(level));
  const cv::Mat solarized = augmented(ramp, "solarize", "probability = 1\nthreshold = [100, 100]");
  const cv::Mat posterized = augmented(ramp, "posterize", "probability = 1\nbits = 3");
  const cv::Mat squared = augmented(ramp, "gamma", "probability = 1\npower = [2, 2]");
  for (int level = 0; level < 256; ++level) {
    EXPECT_EQ(solarized.at<cv::Vec3b>(0, level)[0], level < 100 ? level : 255 - level);
    EXPECT_EQ(posterized.at<cv::Vec3b>(0, level)[1], level & 0xE0);
    EXPECT_EQ(squared.at<cv::Vec3b>(0, level)[2], (level * level + 127) / 255);
  }
}

TEST(RecipeColors, GrayscaleAndValueAgreeWithOpenCv) {
  const cv::Mat image = scene({200, 150});
  cv::Mat expected;
  cv::cvtColor(image, expected, cv::COLOR_RGB2GRAY);
  cv::cvtColor(expected, expected, cv::COLOR_GRAY2RGB);
  EXPECT_LE(largest_difference(augmented(image, "grayscale", "probability = 1"), expected), 1);

  image.convertTo(expected, CV_32F);
  cv::cvtColor(expected, expected, cv::COLOR_RGB2HSV);
  for (cv::Vec3f& hsv : cv::Mat_<cv::Vec3f>(expected)) hsv[2] = std::min(255.0F, hsv[2] * 1.5F);
  cv::cvtColor(expected, expected, cv::COLOR_HSV2RGB);
  expected.convertTo(expected, CV_8U);
  EXPECT_LE(largest_difference(augmented(image, "color_jitter", "probability = 1\nvalue = [1.5, 1.5]"), expected), 1);
}

TEST(RecipeColors, AutocontrastAndEqualizeTakeTheStatisticsOfWhatACropLeaves) {
  cv::Mat image = scene({600, 500});
  const cv::Rect middle(100, 100, 400, 300);
  cv::Mat dull = image(middle);
  dull.convertTo(dull, -1, 0.8, 30);
  const auto after_crop = [&](const std::string& stage) {
    OwnedSample sample = sample_showing(image);
    sample.crop(middle.x, middle.y, {middle.width, middle.height});
    Harness(stage, "probability = 1").apply(sample);
    return pixels_of(sample);
  };
  const cv::Mat stretched = by_channel(dull, [](cv::Mat& one) { cv::normalize(one, one, 0, 255, cv::NORM_MINMAX); });
  EXPECT_LE(largest_difference(after_crop("autocontrast"), stretched), 1);
  // OpenCV counts a level among those below it, and Pillow does not.
  EXPECT_LE(mean_gap(after_crop("equalize"), by_channel(dull, [](cv::Mat& one) { cv::equalizeHist(one, one); })), 2);
}

TEST(RecipeColors, AnImageOfOneLevelSurvivesItsStatistics) {
  const cv::Mat image = plain_image({40, 30}, 77);
  for (const char* stage : {"autocontrast", "equalize", "sharpen"}) {
    EXPECT_EQ(largest_difference(augmented(image, stage, "probability = 1"), image), 0) << stage;
  }
}

TEST(RecipeColors, SharpenAgreesWithOpenCvAndLeavesTheOutermostPixels) {
  const cv::Mat image = scene({200, 150});
  cv::Mat kernel(3, 3, CV_32F, cv::Scalar(-1.0 / 13));
  kernel.at<float>(1, 1) = 2 - 5.0F / 13;
  cv::Mat filtered;
  cv::filter2D(image, filtered, -1, kernel);
  const cv::Rect inside(1, 1, 198, 148);
  const cv::Mat expected = image.clone();
  filtered(inside).copyTo(expected(inside));
  EXPECT_LE(largest_difference(augmented(image, "sharpen", "probability = 1\nfactor = [2, 2]"), expected), 1);
}

TEST(RandomAffine, AgreesWithOpenCvInsideTheImage) {
  const cv::Mat image = scene({300, 200});
  const auto gap = [&](const std::string& parameters, const cv::Matx23d& map) {
    cv::Mat expected;
    cv::warpAffine(image, expected, map, image.size());
    const cv::Rect inside(90, 50, 120, 100);
    return mean_gap(augmented(image, "affine", parameters)(inside), expected(inside));
  };
  // OpenCV puts the first pixel's centre at 0.
  EXPECT_LT(gap("degrees = [25, 25]\nscale = [1.3, 1.3]", cv::getRotationMatrix2D_({149.5F, 99.5F}, 25, 1.3)), 0.3);
  const double slope = std::tan(20 * std::numbers::pi / 180);
  EXPECT_LT(gap("shear_x = [20, 20]", {1, -slope, slope * 99.5, 0, 1, 0}), 0.3);
  EXPECT_LT(gap("shear_y = [20, 20]", {1, 0, 0, -slope, 1, slope * 149.5}), 0.3);
  EXPECT_GT(gap("shear_y = [20, 20]", {1, 0, 0.5, -slope, 1, slope * 149.5}), 0.3);
}

TEST(RandomAffine, ReachesBothEndsOfItsScaleAndOfItsShift) {
  const Harness affine("affine", "width = 400\nheight = 200\nscale = [0.5, 1.5]\ntranslate = 0.1");
  std::set<double> scales;
  std::set<double> across;
  std::set<double> down;
  for (std::uint64_t seed = 0; seed < 500; ++seed) {
    OwnedSample sample = sample_showing(plain_image({10, 10}, 0));
    sample.set_boxes(std::array{Box{0, 0, 10, 10}});
    affine.apply(sample, seed);
    const Box box = sample.boxes()[0];
    scales.insert(box.width() / 10);
    across.insert(box.center().x);
    down.insert(box.center().y);
  }
  const auto expect_ends = [](const std::set<double>& drawn, double low, double high) {
    EXPECT_NEAR(*drawn.begin(), low, (high - low) / 50);
    EXPECT_NEAR(*drawn.rbegin(), high, (high - low) / 50);
  };
  expect_ends(scales, 0.5, 1.5);
  expect_ends(across, 160, 240);
  expect_ends(down, 80, 120);
}

TEST(RandomAffine, WithoutAMapItCopiesThePixelsOntoItsCanvas) {
  const cv::Mat image = scene({40, 30});
  cv::Mat expected;
  cv::copyMakeBorder(image, expected, 7, 8, 2, 3, cv::BORDER_CONSTANT, cv::Scalar(1, 2, 3));
  const std::string parameters = "probability = 0\ndegrees = [9, 9]\nsize = 45\nfill = [1, 2, 3]";
  EXPECT_EQ(largest_difference(augmented(image, "affine", parameters), expected), 0);
}

TEST(RandomAffine, DropsTheBoxesOfWhichTooLittleIsLeft) {
  const auto labels_left = [](const std::string& limit) {
    // The canvas shows x from 25 to 75: all of the first box, then nothing, a quarter, and three quarters.
    OwnedSample sample = sample_showing(plain_image({100, 100}, 0));
    sample.set_boxes(std::array{Box{30, 0, 50, 40}, Box{0, 0, 20, 40}, Box{10, 0, 30, 40}, Box{60, 0, 80, 40}});
    std::ranges::copy(std::array{0, 1, 2, 3}, sample.add<std::int64_t>("labels", Meaning::labels, {4}).begin());
    Harness("affine", "width = 50\nheight = 100\n" + limit).apply(sample);
    const auto labels = sample.read("labels").values<std::int64_t>();
    return std::vector<std::int64_t>(labels.begin(), labels.end());
  };
  EXPECT_THAT(labels_left(""), ::testing::ElementsAre(0, 2, 3));
  EXPECT_THAT(labels_left("min_visible = 0.26"), ::testing::ElementsAre(0, 3));
  EXPECT_THAT(labels_left("min_visible = 0.75"), ::testing::ElementsAre(0, 3));
  EXPECT_THAT(labels_left("min_visible = 1"), ::testing::ElementsAre(0));
  EXPECT_THAT(labels_left("min_side = 5"), ::testing::ElementsAre(0, 2, 3));
  EXPECT_THAT(labels_left("min_side = 6"), ::testing::ElementsAre(0, 3));
}

TEST(Mosaic, AsksForThreePartnersAsOftenAsItsProbabilitySays) {
  const Harness mosaic("mosaic", "size = 64\nprobability = 0.3");
  std::multiset<int> counts;
  for (std::uint64_t seed = 0; seed < 1000; ++seed) counts.insert(mosaic.partners(seed));
  EXPECT_EQ(counts.count(0) + counts.count(3), 1000);
  EXPECT_NEAR(double(counts.count(3)), 300, 55);
  const cv::Mat image = scene({40, 30});
  EXPECT_EQ(largest_difference(augmented(image, mosaic), image), 0);
}

TEST(Mosaic, LaysFourImagesAroundOnePointWithItsOwnInAnyCorner) {
  const Harness mosaic("mosaic", "width = 100\nheight = 60\ncenter = [0.3, 0.7]\nfill = 9");
  std::set<std::pair<bool, bool>> corners;
  std::set<int> columns;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    std::vector<OwnedSample> four;
    for (int i = 0; i < 4; ++i) four.push_back(sample_showing(plain_image({10 + i, 15 - i}, 50 + i)));
    mosaic.apply_with_partners(four[0], {four[1], four[2], four[3]}, seed);
    const cv::Mat image = pixels_of(four[0]);
    ASSERT_EQ(image.size(), cv::Size(100, 60));
    std::array<cv::Rect, 4> places;
    cv::Point meeting;
    for (int i = 0; i < 4; ++i) {
      const cv::Rect place = places.at(std::size_t(i)) = extent_of_level(image, 50 + i);
      EXPECT_EQ(place.size(), cv::Size(10 + i, 15 - i));
      meeting = {std::max(meeting.x, place.x), std::max(meeting.y, place.y)};
    }
    for (const cv::Rect& place : places) {
      EXPECT_TRUE(place.x == meeting.x || place.br().x == meeting.x);
      EXPECT_TRUE(place.y == meeting.y || place.br().y == meeting.y);
    }
    EXPECT_EQ(image.at<cv::Vec3b>(0, 0), cv::Vec3b(9, 9, 9));
    corners.emplace(places[0].x == meeting.x, places[0].y == meeting.y);
    columns.insert(meeting.x);
  }
  EXPECT_EQ(corners.size(), 4);
  EXPECT_NEAR(*columns.begin(), 30, 1);
  EXPECT_NEAR(*columns.rbegin(), 69, 1);
}

TEST(Mosaic, RefusesALabelForTheWholeImageAndAPartnerWithOtherFields) {
  EXPECT_THAT(refusal_by("mosaic", ""), mentions("`size`"));
  const Harness mosaic("mosaic", "size = 16");
  const OwnedSample partner = sample_showing(plain_image({4, 4}, 0));
  OwnedSample classified = sample_showing(plain_image({4, 4}, 0));
  classified.add<std::int64_t>("labels", Meaning::labels, {})[0] = 1;
  EXPECT_THAT(message_of([&] { mosaic.apply_with_partners(classified, {partner}); }), mentions("`cutmix`"));
  OwnedSample boxed = sample_showing(plain_image({4, 4}, 0));
  boxed.set_boxes(std::array{Box{0, 0, 4, 4}});
  EXPECT_THAT(message_of([&] { mosaic.apply_with_partners(boxed, {partner}); }), mentions("\"boxes\"", "`select`"));
}

TEST(Mosaic, PromisesASizeOnlyIfImagesHaveItWithoutAMosaicToo) {
  EXPECT_EQ(image_announced_by("mosaic", "size = 64", {64, 64})["size"], Value::list({64, 64}));
  EXPECT_FALSE(image_announced_by("mosaic", "size = 64", {32, 32}).contains("size"));
}

TEST(Letterbox, KeepsTheAspectAndPadsTheRest) {
  const auto place_of = [](const std::string& parameters) {
    return extent_of_level(augmented(plain_image({40, 20}, 200), "letterbox", parameters), 200);
  };
  EXPECT_EQ(place_of("size = 20"), cv::Rect(0, 5, 20, 10));
  EXPECT_EQ(place_of("width = 101\nheight = 30"), cv::Rect(20, 0, 60, 30));
  EXPECT_EQ(place_of("size = 80\ncenter = false"), cv::Rect(0, 0, 80, 40));
  EXPECT_EQ(place_of("size = 80\nenlarge = false"), cv::Rect(20, 30, 40, 20));

  const cv::Mat image = scene({100, 60});
  cv::Mat expected;
  cv::resize(image, expected, {250, 150}, 0, 0, cv::INTER_LINEAR_EXACT);
  cv::copyMakeBorder(expected, expected, 50, 50, 0, 0, cv::BORDER_CONSTANT, cv::Scalar::all(114));
  EXPECT_LE(largest_difference(augmented(image, "letterbox", "size = 250"), expected), 1);
}

TEST(Letterbox, TakesOneWayOfGivingTheSizeAndAnnouncesItsPadding) {
  for (const char* unclear : {"", "size = 32\nsizes = [32, 64]"}) {
    EXPECT_THAT(refusal_by("letterbox", unclear), mentions("needs one size")) << unclear;
  }
  const Value image = image_announced_by("letterbox", "size = 32", {8, 8});
  EXPECT_EQ(image["size"], Value::list({32, 32}));
  EXPECT_EQ(image["padded_with"].items().at(2).real(), 114);
  EXPECT_FALSE(image_announced_by("letterbox", "sizes = [32, 64]", {8, 8}).contains("size"));
}

TEST(Pad, AddsItsBorderAndThenGrowsToItsSizeAndMultiple) {
  const cv::Mat image = scene({40, 30});
  const std::vector<std::pair<std::string, std::array<int, 4>>> cases{
      // left, top, right, bottom
      {"border = 4", {4, 4, 4, 4}},
      {"border = [1, 2]", {1, 2, 1, 2}},
      {"border = [1, 2, 3, 4]", {1, 2, 3, 4}},
      {"size = 35", {0, 0, 0, 5}},
      {"multiple_of = 16", {0, 0, 8, 2}},
      {"border = 1\nsize = 49\nmultiple_of = 5\ncenter = true", {5, 10, 5, 10}}};
  for (const auto& [parameters, sides] : cases) {
    cv::Mat expected;
    cv::copyMakeBorder(image, expected, sides[1], sides[3], sides[0], sides[2], cv::BORDER_CONSTANT,
                       cv::Scalar(1, 2, 3));
    const cv::Mat padded = augmented(image, "pad", parameters + "\nfill = [1, 2, 3]");
    ASSERT_EQ(padded.size(), expected.size()) << parameters;
    EXPECT_EQ(largest_difference(padded, expected), 0) << parameters;
    EXPECT_EQ(image_announced_by("pad", parameters, {40, 30})["size"], Value::list({expected.cols, expected.rows}));
  }
}

TEST(Pad, RefusesThreeNumbersAndAddingNothing) {
  EXPECT_THAT(refusal_by("pad", "border = [1, 2, 3]"), mentions("3 numbers", "1, 2 or 4"));
  EXPECT_THAT(refusal_by("pad", ""), mentions("would add nothing"));
}

TEST(Resize, CanSetTheLongerSideOrTakeTheNearestPixel) {
  const cv::Mat image = scene({40, 30});
  EXPECT_EQ(augmented(image, "resize", "longer_side = 20").size(), cv::Size(20, 15));
  cv::Mat expected;
  cv::resize(image, expected, {120, 150}, 0, 0, cv::INTER_NEAREST_EXACT);
  EXPECT_EQ(largest_difference(augmented(image, "resize", "width = 120\nheight = 150\nfilter = 'nearest'"), expected),
            0);
  EXPECT_THAT(refusal_by("resize", "longer_side = 20\nsizes = [8, 16]"), mentions("needs one size"));
}

TEST(AugmentPolicies, MoveTheBoxesWithFiveOfTheirOperations) {
  const auto share_moved = [](const std::string& stage, const std::string& parameters) {
    const Harness policy(stage, parameters);
    const Box box{10, 12, 24, 20};
    const cv::Mat image = plain_image({40, 40}, 100);
    int moved = 0;
    for (std::uint64_t seed = 0; seed < 3000; ++seed) {
      OwnedSample sample = sample_showing(image);
      sample.set_boxes(std::array{box});
      policy.apply(sample, seed);
      moved += sample.boxes().empty() || sample.boxes()[0] != box ? 1 : 0;
    }
    return moved / 3000.0;
  };
  EXPECT_NEAR(share_moved("rand_augment", "operations = 1"), 0.5 * 5 / 15, 0.03);
  EXPECT_NEAR(share_moved("rand_augment", "operations = 1\nprobability = 1"), 5.0 / 15, 0.03);
  EXPECT_NEAR(share_moved("rand_augment", "operations = 1\npolicy = 'torchvision'"), 5.0 / 14, 0.03);
  EXPECT_NEAR(share_moved("rand_augment", "operations = 3"), 1 - std::pow(5.0 / 6, 3), 0.04);
  EXPECT_EQ(share_moved("rand_augment", "operations = 0"), 0);
  EXPECT_NEAR(share_moved("trivial_augment", "bins = 2"), 0.5 * 5 / 14, 0.03);  // the lower magnitude is 0
}

TEST(AugmentPolicies, RefuseWhatTheirReferenceLacks) {
  EXPECT_THAT(refusal_by("rand_augment", "magnitude = 11"), mentions("ends at 10", "torchvision"));
  for (const std::string key : {"magnitude_std = 0.5", "increasing = false"}) {
    EXPECT_THAT(refusal_by("rand_augment", "policy = 'torchvision'\n" + key), mentions("has no `magnitude_std`"));
  }
}

TEST(TorchvisionJitter, TakesOneNumberAsTheMostChangeEitherWayAndNeverANegativeFactor) {
  const auto extremes = [](const std::string& brightness) {
    const Harness jitter("torchvision_jitter", "brightness = " + brightness);
    std::set<int> levels;
    for (std::uint64_t seed = 0; seed < 1000; ++seed) {
      levels.insert(augmented(plain_image({1, 1}, 20), jitter, seed).at<cv::Vec3b>(0, 0)[0]);
    }
    return formatted("{} to {}", *levels.begin(), *levels.rbegin());
  };
  EXPECT_EQ(extremes("0.4"), "12 to 28");
  EXPECT_EQ(extremes("1.5"), "0 to 50");
  EXPECT_EQ(extremes("[2, 3]"), "40 to 60");
  for (const char* wrong : {"contrast = [2, 1]", "saturation = [1, 2, 3]", "hue = -0.1"}) {
    EXPECT_THAT(refusal_by("torchvision_jitter", wrong), mentions("is no range")) << wrong;
  }
}

TEST(RandomErase, CoversItsRectangleWithEvenlySpreadNoise) {
  const cv::Mat image = plain_image({100, 100}, 0);
  const cv::Mat erased =
      augmented(image, "random_erase", "probability = 1\nnoise = true\narea = [0.25, 0.25]\naspect = [1, 1]");
  cv::Mat red;
  cv::extractChannel(erased, red, 0);
  const cv::Rect patch = cv::boundingRect(red);
  EXPECT_EQ(patch.size(), cv::Size(50, 50));
  cv::Scalar mean;
  cv::Scalar deviation;
  cv::meanStdDev(erased(patch), mean, deviation);
  EXPECT_NEAR(mean[1], 127.5, 6);
  EXPECT_NEAR(deviation[2], 256 / std::sqrt(12.0), 3);
  EXPECT_THAT(refusal_by("random_erase", "noise = true\nfill = 0"), mentions("`noise`", "`fill`"));
}

}  // namespace
}  // namespace flowrun::test
