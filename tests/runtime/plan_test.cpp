// A plan gives what its edits would give one after another, however it arranges them.
#include <hwy/targets.h>

#include <atomic>

#include "runtime/image/shared_windows.hpp"
#include "tests/support/files.hpp"
#include "tests/support/plans.hpp"

namespace flowrun::test {
namespace {

using runtime::ImagePlan;
using runtime::Record;

std::vector<std::uint8_t> bytes_of(const ImagePlan& plan) {
  std::vector<std::uint8_t> bytes(std::size_t{3} * plan.size().width * plan.size().height);
  runtime::render(plan, bytes.data());
  return bytes;
}

std::vector<std::uint8_t> bytes_of(Record& sample) { return bytes_of(sample.at("image").defer()); }

double mean_distance(const std::vector<std::uint8_t>& ones, const std::vector<std::uint8_t>& others) {
  double sum = 0;
  for (std::size_t i = 0; i < ones.size(); ++i) sum += std::abs(ones[i] - others.at(i));
  return sum / double(ones.size());
}

// The level at (x, y) is known for any fraction of a pixel, and both filters reproduce it.
Record ramp(Size size) {
  Record sample;
  auto level =
      sample.add("image", Meaning::image, {}, {size.height, size.width, 3}).tensor().values<std::uint8_t>().begin();
  for (int i = 0; i < size.width * size.height; ++i) {
    const int x = i % size.width;
    const int y = i / size.width;
    for (const int value : {4 * x, 4 * y, 2 * x + 2 * y}) *level++ = std::uint8_t(value);
  }
  return sample;
}

Record smooth_image(Random& /*random*/, Size size) {
  Record sample = ramp({50, 50});
  move(sample, Affine::scale(size.width / 50.0, size.height / 50.0), size);
  sample.at("image").render();
  return sample;
}

TEST(ObliqueKernels, SampleARampWhereTheMapSaysOnEveryInstructionSet) {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    Random random(1);
    for (int trial = 0; trial < 30; ++trial) {
      const auto filter = Filter(trial % 3);
      const double scale = random.uniform(0.5, 2);
      const Affine map = Affine::rotation(random.uniform(0, 360), {0, 0}).then(Affine::scale(scale, scale));
      const Affine centered = Affine::shift(-30, -30).then(map).then(Affine::shift(22, 20));
      Record sample = ramp({60, 60});
      sample.default_fill = {{255, 254, 253}};
      move(sample, centered, {45, 40}, filter);
      const std::vector<std::uint8_t> bytes = bytes_of(sample);
      for (int i = 0; i < 45 * 40; ++i) {
        const int row = i / 45;
        const auto [x, y] = centered.inverse()({i % 45 + 0.5, row + 0.5});
        const double inside = std::min({x, y, 60 - x, 60 - y});
        const std::size_t red = std::size_t{3} * i;
        if (inside < -1.5) {
          ASSERT_EQ(bytes[red + 1], 254);
        }
        if (inside < 7) continue;
        const double most = filter == Filter::nearest ? 2.01 : 1.3;
        ASSERT_NEAR(bytes[red], 4 * x - 2, most) << trial;
        ASSERT_NEAR(bytes[red + 1], 4 * y - 2, most) << trial;
        ASSERT_NEAR(bytes[red + 2], 2 * (x + y) - 2, most) << trial;
      }
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(ObliqueKernels, AntialiasWhenTheyShrink) {
  Random random(2);
  Record sample = noise_image(random, {200, 200});
  move(sample, Affine::rotation(30, {100, 100}).then(Affine::scale(0.125, 0.125)).then(Affine::shift(-7, -7)),
       {10, 10});
  EXPECT_THAT(bytes_of(sample), ::testing::Each(::testing::AllOf(::testing::Gt(100), ::testing::Lt(155))));
}

// On a smooth image, resampling once or twice makes little difference, while a wrong order or place makes much.
TEST(Plan, EqualsRenderingAfterEveryEdit) {
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    Record fused = ramp({60, 50});
    Record stepwise = fused;
    Random one(seed);
    Random other(seed);
    for (int edit = 0; edit < 5; ++edit) {
      edit_at_random(fused, one, false, smooth_image);
      edit_at_random(stepwise, other, false, smooth_image);
      stepwise.at("image").render();
    }
    const Size size = runtime::image_size(fused);
    if (std::min(size.width, size.height) < 20) continue;  // all edge
    ASSERT_LT(mean_distance(bytes_of(fused), bytes_of(stepwise)), 2) << seed;
  }
}

TEST(Plan, ATableActsBeforeALaterResampling) {
  Record sample = ramp({2, 1});
  runtime::map_levels(sample, LevelTable::of([](int level) { return level == 4 ? 200 : 0; }));
  move(sample, Affine::scale(0.5, 1), {1, 1});
  EXPECT_EQ(bytes_of(sample)[0], 100);
}

TEST(Plan, StatisticsAreThoseOfTheImageBeforeALaterCrop) {
  Record sample = ramp({6, 1});
  runtime::recolor(sample, ColorOp::autocontrast());
  move(sample, Affine::shift(-1, 0), {2, 1});
  EXPECT_THAT(bytes_of(sample), ::testing::ElementsAre(51, 0, 51, 102, 0, 102));
}

TEST(Plan, TilesThatMeetWithinAPixelShowNoFill) {
  Record sample = ramp({1, 1});
  runtime::recolor(sample, ColorOp::linear(0, 10));
  const Record other = sample;
  sample.default_fill = {{255, 255, 255}};
  move(sample, {}, {2, 1});
  runtime::paste(sample, other, {sizeof(flowrun_paste), 1, 0, 1, nullptr});
  move(sample, Affine::scale(0.5, 1), {1, 1});
  EXPECT_THAT(bytes_of(sample), ::testing::Each(10));
}

TEST(Plan, AWindowThatBarelyEntersAPixelShiftsNothing) {
  const auto shrunk = [](double factor) {
    Record sample = ramp({60, 60});
    move(sample, Affine::scale(0.5, 0.5), {30, 30});
    move(sample, Affine::scale(4, 4), {120, 120});
    move(sample, Affine::shift(-60, -60).then({factor, 0, 60, 0, factor, 60}), {120, 120});
    return bytes_of(sample);
  };
  EXPECT_LT(mean_distance(shrunk(0.1), shrunk(0.100000004)), 0.01);
}

TEST(Plan, TakesAnyNumberOfPastes) {
  Record sample = ramp({40, 1});
  for (int x = 0; x < 40; ++x) runtime::cover(sample, {x, 0, 1, 1}, {{float(200 - x), 0, 0}});
  const std::vector<std::uint8_t> bytes = bytes_of(sample);
  for (std::size_t x = 0; x < 40; ++x) EXPECT_EQ(bytes[3 * x], 200 - x);
}

class CountingSource final : public runtime::PixelSource {
 public:
  mutable std::atomic<int> decoded_pixels = 0;
  int damaged_from_row = 100;

  int max_shrink() const override { return 1; }

  runtime::Pixels decode(int shrink, const flowrun_rect& window, runtime::Scratch& scratch) const override {
    if (window.y + window.height > damaged_from_row) throw Unreadable("damaged");
    decoded_pixels += window.width * window.height;
    return pixels_->decode(shrink, window, scratch);
  }

 private:
  std::shared_ptr<const runtime::PixelSource> pixels_ =
      runtime::memory_source(ramp({60, 60}).at("image").buffer, {60, 60});
};

ImagePlan crop_of(const std::shared_ptr<const runtime::PixelSource>& source, int corner) {
  ImagePlan plan(source, {60, 60});
  plan.warp(Affine::shift(-corner, -corner), {20, 20}, {});
  return plan;
}

int pixels_decoded_for_crops(int second_corner) {
  const auto source = std::make_shared<CountingSource>();
  const std::array plans{crop_of(source, 0), crop_of(source, second_corner)};
  const std::array alone{bytes_of(plans[0]), bytes_of(plans[1])};
  source->decoded_pixels = 0;
  runtime::SharedWindows windows;
  for (const ImagePlan& plan : plans) windows.expect(plan);
  EXPECT_EQ(bytes_of(plans[0]), alone[0]);
  EXPECT_EQ(bytes_of(plans[1]), alone[1]);
  return source->decoded_pixels;
}

TEST(SharedWindows, DecodeOverlappingCropsTogetherAndDistantOnesApart) {
  EXPECT_EQ(pixels_decoded_for_crops(4), 24 * 24);
  EXPECT_EQ(pixels_decoded_for_crops(40), 2 * 20 * 20);
}

TEST(SharedWindows, DamageCostsOnlyTheCropThatShowsIt) {
  const auto source = std::make_shared<CountingSource>();
  source->damaged_from_row = 22;
  const std::array plans{crop_of(source, 0), crop_of(source, 4)};
  runtime::SharedWindows windows;
  for (const ImagePlan& plan : plans) windows.expect(plan);
  EXPECT_NO_THROW(bytes_of(plans[0]));
  EXPECT_THROW(bytes_of(plans[1]), Unreadable);
}

TEST(KeptSource, DecodesWholeOnceOrOnlyWindowsIfItIsDenied) {
  for (const bool is_granted : {true, false}) {
    const auto source = std::make_shared<CountingSource>();
    const auto kept = runtime::kept_source(source, {60, 60}, [&](std::size_t /*bytes*/) { return is_granted; });
    const std::vector<std::uint8_t> first = bytes_of(crop_of(kept, 7));
    bytes_of(crop_of(kept, 30));
    EXPECT_EQ(source->decoded_pixels.load(), is_granted ? 60 * 60 : 2 * 20 * 20);
    EXPECT_EQ(first, bytes_of(crop_of(source, 7)));
  }
}

}  // namespace
}  // namespace flowrun::test
