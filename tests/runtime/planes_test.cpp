// Class maps, rasters and keypoints under the host's edits.
#include <flowrun/original_masks.hpp>

#include "runtime/sample/edits.hpp"
#include "runtime/sample/original_masks.hpp"
#include "runtime/sample/renumbering.hpp"
#include "tests/support/files.hpp"

namespace flowrun::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class Planes : public ::testing::Test {
 protected:
  template <class T>
  void add(const std::string& name, Meaning meaning, const Shape& shape, const std::vector<T>& values) {
    std::ranges::copy(values, sample_.add<T>(name, meaning, shape).begin());
  }

  template <class T>
  std::vector<T> read(const std::string& name) const {
    const std::span<const T> values = sample_.read(name).values<const T>();
    return {values.begin(), values.end()};
  }

  // Both filters reproduce a slope, so the value at any place is known.
  static double slope_at(Point at, int channel) { return 1000 + 200.25 * at.x + 170.5 * at.y + 9000 * channel; }

  template <class T>
  void expect_slope_after(const Affine& map, Filter filter, double tolerance) {
    constexpr int side = 128;
    const std::span<T> values = sample_.add<T>("input", Meaning::raster, {2, side, side});
    for (int i = 0; i < std::ssize(values); ++i) {
      const int row = i / side % side;
      const double value = slope_at({i % side + 0.5, row + 0.5}, i / side / side);
      values[i] = T(std::is_integral_v<T> ? std::round(value) : value);
    }
    // The filter does not reach beyond what the result shows, so its edges are cut off.
    sample_.warp(map.then(Affine::shift(8, 8)), {24, 24}, std::nullopt, filter);
    sample_.read("input");
    sample_.crop(8, 8, {8, 8});
    double worst = 0;
    for (int i = 0; const T value : read<T>("input")) {
      const int row = i / 8 % 8;
      worst = std::max(worst, std::abs(value - slope_at(map.inverse()({i % 8 + 0.5, row + 0.5}), i / 64)));
      ++i;
    }
    EXPECT_LT(worst, tolerance) << map.xx << " " << map.xy;
    sample_.remove("input");
  }

  runtime::Record record_;
  Sample sample_{&record_};
};

TEST_F(Planes, AClassMapIsIgnoredOutsideTheImage) {
  add<std::int16_t>("mask", Meaning::class_map, {2, 2}, {0, 1, 2, 300});
  sample_.crop(1, 0, {1, 2});
  sample_.warp(Affine::shift(1, 0).then(Affine::scale(1, 2)), {3, 4});
  EXPECT_THAT(read<std::int16_t>("mask"), ElementsAre(-1, 1, -1, -1, 1, -1, -1, 300, -1, -1, 300, -1));
  EXPECT_THAT(record_.labels(), ElementsAre(1, 300));
}

TEST_F(Planes, AClassMapGetsTheNumbersOfTheRun) {
  add<std::int16_t>("mask", Meaning::class_map, {1, 3}, {0, -1, 1});
  runtime::renumber_classes(record_, std::array<std::int64_t, 2>{5, 0});
  EXPECT_THAT(read<std::int16_t>("mask"), ElementsAre(5, -1, 0));
  EXPECT_THAT([&] { runtime::renumber_classes(record_, std::array<std::int64_t, 2>{0, 1}); },
              ThrowsMessage<Error>(HasSubstr("the label 5 is not among the 2 classes")));
}

TEST_F(Planes, ARasterKeepsItsPrecisionUnderAnyMap) {
  const Affine centre = Affine::shift(-64, -64);
  for (const Filter filter : {Filter::bilinear, Filter::bicubic}) {
    for (const Affine& map : {Affine::scale(1.7, 2.3), Affine::scale(0.5, 0.25), Affine::rotation(33, {0, 0}),
                              Affine::transpose().then(Affine::scale(0.5, 3))}) {
      expect_slope_after<float>(centre.then(map).then(Affine::shift(4, 4)), filter, 0.02);
      expect_slope_after<std::uint16_t>(centre.then(map).then(Affine::shift(4, 4)), filter, 1.3);
    }
  }
}

TEST_F(Planes, ARasterIsCopiedByExactMapsAndPaddedWithZero) {
  add<float>("input", Meaning::raster, {1, 1, 3}, {1e-30F, -2.5F, 3e30F});
  sample_.warp(Affine::mirror_x(3).then(Affine::shift(1, 0)), {4, 1});
  EXPECT_THAT(read<float>("input"), ElementsAre(0, 3e30F, -2.5F, 1e-30F));
  EXPECT_THAT([&] { sample_.recolor(ColorOp::hue(10)); }, ThrowsMessage<Refusal>(HasSubstr("has a raster")));
}

TEST_F(Planes, ARasterDoesNotRegainWhatAShrinkHasCost) {
  add<std::int16_t>("input", Meaning::raster, {1, 1, 4}, {-100, 0, 0, -100});
  sample_.warp(Affine::scale(0.25, 1), {1, 1});
  sample_.warp(Affine::scale(4, 1), {4, 1});
  EXPECT_THAT(read<std::int16_t>("input"), ElementsAre(-42, -42, -42, -42));  // by the weights 5, 7, 7 and 5
}

TEST_F(Planes, KeypointsSwapSidesVanishOutsideAndStayWithTheirBox) {
  add<std::uint8_t>("input", Meaning::raster, {1, 10, 20}, {});
  sample_.set_boxes(std::array{Box{0, 0, 2, 2}, Box{4, 0, 12, 8}});
  add<float>("keypoints", Meaning::keypoints, {2, 3, 3}, {1, 1, 2, 1, 1, 2, 1, 1, 2, 8, 1, 2, 5, 2, 1, 11, 3, 2});
  EXPECT_THAT([&] { sample_.copy().warp(Affine::mirror_x(20)); }, ThrowsMessage<Refusal>(HasSubstr("keypoint_pairs")));
  sample_.set_attribute("keypoint_mirror", Value::list({0, 2, 1}));
  sample_.warp(Affine::mirror_x(20));
  sample_.crop(10, 0, {7, 10});
  EXPECT_THAT(read<float>("keypoints"), ElementsAre(2, 1, 2, 0, 0, 0, 5, 2, 1));
  sample_.warp(Affine::rotation(180, {3.5, 5}));
  EXPECT_THAT(read<float>("keypoints"), ElementsAre(5, 9, 2, 0, 0, 0, 2, 8, 1));
}

TEST_F(Planes, AnEvaluatorGetsTheMasksOfTheKeptBoxesAsTheyWereRead) {
  add<std::uint8_t>("masks", Meaning::mask, {2, 1, 4}, {1, 0, 0, 0, 0, 9, 9, 0});
  sample_.set_boxes(std::array{Box{0, 0, 1, 1}, Box{1, 0, 3, 1}});
  sample_.warp(Affine::shift(-1, 0).then(Affine::scale(2, 2)), {6, 2});
  sample_.read("masks");
  const auto original = [&] {
    runtime::Record copy = record_;
    runtime::add_original_masks(copy);
    Shape& shape = copy.at(OriginalMasks::field).shape;
    shape = {1, shape[0]};
    return OriginalMasks::of(Sample(&copy), 0).value_or(OriginalMasks{});
  };
  const OriginalMasks masks = original();
  EXPECT_EQ(masks.header.size, (Size{4, 1}));
  EXPECT_EQ(masks.header.to_original({4, 2}).x, 3);
  const auto run = [](int value, int length) { return ::testing::FieldsAre(value, length); };
  EXPECT_THAT(masks.planes, ElementsAre(ElementsAre(run(0, 1), run(1, 2), run(0, 1))));

  sample_.edit("masks");
  EXPECT_EQ(original().header.size, (Size{6, 2}));
}

TEST_F(Planes, AnEvaluatorIgnoresWhatIsPaddedAfterACrop) {
  add<std::int16_t>("mask", Meaning::class_map, {1, 4}, {0, 1, 2, 3});
  sample_.warp(Affine::scale(3, 3), {12, 3});
  sample_.crop(3, 0, {6, 3});
  sample_.warp(Affine::shift(3, 0), {12, 3});
  runtime::add_original_masks(record_);
  Shape& shape = record_.at(OriginalMasks::field).shape;
  shape = {1, shape[0]};
  const auto pixel = [](int value) { return ::testing::FieldsAre(value, 1); };
  EXPECT_THAT(OriginalMasks::of(sample_, 0).value_or(OriginalMasks{}).planes,
              ElementsAre(ElementsAre(pixel(-1), pixel(1), pixel(2), pixel(-1))));
}

}  // namespace
}  // namespace flowrun::test
