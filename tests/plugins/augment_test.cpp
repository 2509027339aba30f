// What each augmenter chooses. reference_test.cpp checks the pixels that come of it.
#include <set>

#include "tests/support/files.hpp"
#include "tests/support/pictures.hpp"

namespace flowrun::test {
namespace {

using ::testing::ElementsAre;

OwnedSample blank(Size size, const std::vector<Box>& boxes = {}) {
  OwnedSample sample = testing::image_sample(size, [](int, int, int) { return 100; });
  sample.set_boxes(boxes);
  std::ranges::fill(sample.add<float>("corner", Meaning::points, {1, 2}), 0);
  return sample;
}

// The result's frame, in the coordinates from before a crop or an expansion.
Box frame_of(const Sample& sample) {
  const auto corner = sample.read("corner").values<float>();
  return {-corner[0], -corner[1], float(sample.width()) - corner[0], float(sample.height()) - corner[1]};
}

Size size_after(const char* stage, const char* parameters, Size size) {
  OwnedSample sample = blank(size);
  Harness(stage, parameters).apply(sample);
  return sample.size();
}

TEST(Flip, ActsAsOftenAsItsProbabilitySays) {
  const Harness flip("flip", "probability = 0.3");
  int flipped = 0;
  for (std::uint64_t seed = 0; seed < 2000; ++seed) {
    OwnedSample sample = blank({4, 1});
    flip.apply(sample, seed);
    flipped += frame_of(sample).x0 != 0 ? 1 : 0;
  }
  EXPECT_NEAR(flipped, 600, 80);
}

TEST(IouCrop, MeetsItsOverlapAndKeepsTheBoxesWhoseCentreIsInside) {
  const Harness crop("iou_crop", "min_iou = 0.5");
  const std::vector<Box> boxes{{10, 10, 60, 50}, {50, 30, 70, 60}, {90, 70, 100, 80}};
  int cropped = 0;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    OwnedSample sample = blank({100, 80}, boxes);
    crop.apply(sample, seed);
    const Box frame = frame_of(sample);
    if (frame == Box{0, 0, 100, 80}) continue;
    ++cropped;
    EXPECT_TRUE(std::ranges::any_of(boxes, [&](const Box& box) { return iou(box, frame) >= 0.5; }));
    EXPECT_TRUE(frame.width() >= 30 && frame.width() <= 2 * frame.height() && frame.height() <= 2 * frame.width());
    EXPECT_EQ(std::ssize(sample.boxes()), std::ranges::count_if(boxes, [&](const Box& box) {
                const auto [x, y] = box.center();
                return x > frame.x0 && x < frame.x1 && y > frame.y0 && y < frame.y1;
              }));
  }
  EXPECT_GT(cropped, 250);
}

TEST(RandomCrop, StaysInsideTheImageWithTheAskedAreaAndAspect) {
  const Harness crop("random_crop", "area = [0.2, 0.5]\naspect = [1, 2]");
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    OwnedSample sample = blank({200, 150});
    crop.apply(sample, seed);
    const Box frame = frame_of(sample);
    EXPECT_EQ(intersection(frame, {0, 0, 200, 150}), frame);
    EXPECT_NEAR(frame.area() / 30000, 0.35, 0.16);
    EXPECT_NEAR(frame.width() / frame.height(), 1.5, 0.52);
  }
}

TEST(RandomCrop, TakesTheMiddleWhenNothingFits) {
  EXPECT_EQ(size_after("random_crop", "area = [0.9, 1]\naspect = [1, 2]", {1000, 10}), (Size{20, 10}));
  EXPECT_EQ(size_after("random_crop", "", {1, 1}), (Size{1, 1}));
}

TEST(RandomCrop, OfAFixedSizeReachesEveryPlace) {
  const Harness crop("random_crop", "size = 2");
  std::set<float> places;
  for (std::uint64_t seed = 0; seed < 50; ++seed) {
    OwnedSample sample = blank({4, 2});
    crop.apply(sample, seed);
    places.insert(frame_of(sample).x0);
  }
  EXPECT_THAT(places, ElementsAre(0, 1, 2));
}

TEST(Expand, KeepsTheWholeImageOnACanvasUpToTheRatio) {
  const Harness expand("expand", "probability = 1\nmax_ratio = 3");
  int widest = 0;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    OwnedSample sample = blank({40, 20});
    expand.apply(sample, seed);
    EXPECT_EQ(intersection(frame_of(sample), {0, 0, 40, 20}), (Box{0, 0, 40, 20}));
    widest = std::max(widest, sample.width());
  }
  EXPECT_NEAR(widest, 118, 2);
}

TEST(CenterCrop, TakesTheMiddle) {
  OwnedSample sample = blank({10, 8});
  Harness("center_crop", "width = 4\nheight = 2").apply(sample);
  EXPECT_EQ(frame_of(sample), (Box{3, 3, 7, 5}));
}

TEST(Resize, TakesExactlyOneWayOfGivingTheSize) {
  EXPECT_EQ(size_after("resize", "shorter_side = 10", {30, 20}), (Size{15, 10}));
  EXPECT_EQ(size_after("resize", "width = 3\nheight = 5", {30, 20}), (Size{3, 5}));
  for (const char* unclear : {"", "width = 3", "size = 3\nshorter_side = 3", "size = 3\nheight = 3"}) {
    EXPECT_THAT(message_of([&] { const Harness resize("resize", unclear); }), mentions("`size`")) << unclear;
  }
}

TEST(Rotate, CanFitTheCanvasToTheTurnedImage) {
  EXPECT_EQ(size_after("rotate", "probability = 1\ndegrees = [90, 90]\nfit = true", {30, 20}), (Size{20, 30}));
  EXPECT_EQ(size_after("rotate", "probability = 1\ndegrees = [45, 45]\nfit = true", {10, 10}), (Size{15, 15}));
}

TEST(Normalize, ActsLastWhereverItStands) {
  OwnedSample sample = blank({1, 1});
  Harness("normalize", "mean = [10, 20, 30]\nstd = 10").apply(sample);
  sample.recolor(ColorOp::linear(1, 10));
  Harness("blur", "probability = 1").apply(sample);
  std::array<float, 3> floats{};
  sample.render("image", {floats.data(), DType::of<float>(), {3, 1, 1}});
  EXPECT_THAT(floats, ::testing::Pointwise(::testing::FloatEq(), {10.0F, 9.0F, 8.0F}));
}

TEST(Normalize, RefusesNumbersMeantForLevelsUpToOne) {
  EXPECT_THAT(
      message_of([] { const Harness stage("normalize", "mean = [0.485, 0.456, 0.406]\nstd = [0.229, 0.224, 0.225]"); }),
      mentions("multiply it by 255"));
}

}  // namespace
}  // namespace flowrun::test
