// What `preview` and the report paint onto a sample.
#include "plugins/tasks/overlays.hpp"

#include <flowrun/testing.hpp>

#include "plugins/tasks/scene.hpp"
#include "tests/support/files.hpp"

namespace flowrun::test {
namespace {

cv::Mat_<cv::Vec3b> painted_on_grey(const Sample& batch, const ByName<contract::FieldDescription>& fields = {}) {
  cv::Mat picture(20, 40, CV_8UC3, cv::Scalar::all(128));
  tasks::paint_truth(picture, batch, 0, fields);
  return picture;
}

TEST(Overlays, ClassesAreOutlinedAndIgnoredPixelsHaveNoColour) {
  testing::OwnedSample batch;
  const auto classes = batch.add<std::int16_t>("mask", Meaning::class_map, {1, 20, 40});
  for (std::size_t i = 0; i < classes.size(); ++i) classes[i] = std::int16_t(int(i % 40 / 10) - 1);
  const cv::Mat_<cv::Vec3b> picture = painted_on_grey(batch);
  EXPECT_EQ(picture(5, 19), tasks::rgb_of(0));
  EXPECT_EQ(picture(5, 20), tasks::rgb_of(1));
  EXPECT_NE(picture(5, 15), picture(5, 25));
  EXPECT_EQ(picture(0, 0), cv::Vec3b::all(40));
  EXPECT_EQ(picture(0, 3), cv::Vec3b::all(128));
}

TEST(Overlays, AnObjectsMaskHasItsLabelsColourAndPaddingHasNone) {
  testing::OwnedSample batch;
  std::ranges::copy(std::array{2, -1}, batch.add<std::int64_t>("labels", Meaning::labels, {1, 2}).begin());
  const auto masks = batch.add<std::uint8_t>("masks", Meaning::mask, {1, 2, 20, 40});
  for (std::size_t i = 0; i < masks.size(); ++i) masks[i] = i >= 800 || i % 40 < 10 ? 1 : 0;
  const cv::Mat_<cv::Vec3b> picture = painted_on_grey(batch);
  EXPECT_NE(picture(5, 5), cv::Vec3b::all(128));
  EXPECT_EQ(picture(5, 9), tasks::rgb_of(2));
  EXPECT_EQ(picture(5, 10), cv::Vec3b::all(128));
}

TEST(Overlays, KeypointsShowTheirSideAndVisibility) {
  testing::OwnedSample batch;
  std::ranges::copy(std::array{5.5F, 5.5F, 2.F, 15.5F, 5.5F, 2.F, 25.5F, 5.5F, 1.F, 0.F, 0.F, 0.F},
                    batch.add<float>("keypoints", Meaning::keypoints, {1, 1, 4, 3}).begin());
  ByName<contract::FieldDescription> fields;
  EXPECT_EQ(painted_on_grey(batch, fields)(5, 5), cv::Vec3b::all(255));
  fields.entry("keypoints").names = {"Right hand", "Left hand", "nose", "chin"};
  fields.entry("keypoints").mirror = {1, 0, 2, 3};
  const cv::Mat_<cv::Vec3b> picture = painted_on_grey(batch, fields);
  EXPECT_EQ(cv::Scalar(picture(5, 5)), tasks::KeypointColors().right);
  EXPECT_EQ(cv::Scalar(picture(5, 15)), tasks::KeypointColors().left);
  EXPECT_LT(picture(5, 25)[0], 50);
  EXPECT_EQ(picture(0, 0), cv::Vec3b::all(128));
}

TEST(Overlays, AHotPixelDoesNotDarkenARaster) {
  testing::OwnedSample batch;
  const auto values = batch.add<std::uint16_t>("input", Meaning::raster, {1, 1, 20, 40});
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::uint16_t(i == 0 ? 65535 : 1000 + 10 * (i % 40));
  const cv::Mat_<cv::Vec3b> picture = tasks::scene_of(batch, 0, {});
  EXPECT_EQ(picture(5, 0), cv::Vec3b::all(0));
  EXPECT_EQ(picture(5, 13), cv::Vec3b::all(85));
  EXPECT_EQ(picture(5, 39), cv::Vec3b::all(255));
}

}  // namespace
}  // namespace flowrun::test
