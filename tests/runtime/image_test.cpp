// The kernels against plain loops, on every instruction set that this machine has.
#include <hwy/targets.h>

#include <cmath>
#include <flowrun/random.hpp>

#include "runtime/sample/edits.hpp"
#include "tests/support/files.hpp"

namespace flowrun::runtime {
namespace {

using ::testing::ElementsAre;
using Rgb = std::array<double, 3>;

Record picture(Size size, const std::function<int(int, int, int)>& level) {
  Record sample;
  auto pixel =
      sample.add("image", Meaning::image, {}, {size.height, size.width, 3}).tensor().values<std::uint8_t>().begin();
  for (int i = 0; i < size.width * size.height * 3; ++i) {
    *pixel++ = std::uint8_t(level(i / 3 % size.width, i / 3 / size.width, i % 3));
  }
  return sample;
}

void move(Record& sample, const Affine& map, Size size, const float* fill = nullptr) {
  warp(
      sample,
      {sizeof(flowrun_warp), {map.xx, map.xy, map.dx, map.yx, map.yy, map.dy}, size.width, size.height, fill, nullptr});
}

std::vector<float> floats_of(Record& sample) {
  const Size size = image_size(sample);
  std::vector<float> planes(std::size_t{3} * size.width * size.height);
  render(sample, "image", {planes.data(), DType::of<float>(), {3, size.height, size.width}});
  return planes;
}

// The red channel.
std::vector<float> reds_of(Record& sample) {
  std::vector<float> planes = floats_of(sample);
  planes.resize(planes.size() / 3);
  return planes;
}

// The textbook way there and back.
Rgb through_hsv(const Rgb& rgb, double saturation_factor, double degrees) {
  const auto [r, g, b] = rgb;
  const double value = std::max({r, g, b});
  const double chroma = value - std::min({r, g, b});
  if (chroma == 0) return rgb;
  const double sixths = value == r ? (g - b) / chroma : value == g ? 2 + (b - r) / chroma : 4 + (r - g) / chroma;
  const double hue = std::fmod(sixths + degrees / 60 + 60, 6);
  const double saturation = std::min(1.0, chroma / value * saturation_factor);
  const double within = hue - std::floor(hue);
  const double p = value * (1 - saturation);
  const double q = value * (1 - saturation * within);
  const double t = value * (1 - saturation * (1 - within));
  return std::array<Rgb, 6>{
      {{value, t, p}, {q, value, p}, {p, value, t}, {p, q, value}, {t, p, value}, {value, p, q}}}[std::size_t(hue)];
}

Rgb plain_resize(const std::function<int(int, int, int)>& level, Size from, Size to, int x, int y) {
  const auto weight = [](int source, int target, double step) {
    return std::max(0.0, 1 - std::abs(source + 0.5 - (target + 0.5) * step) / std::max(1.0, step));
  };
  Rgb sum{};
  double total = 0;
  for (int j = 0; j < from.height; ++j) {
    const double down = weight(j, y, double(from.height) / to.height);
    for (int i = 0; down > 0 && i < from.width; ++i) {
      const double both = down * weight(i, x, double(from.width) / to.width);
      for (int channel = 0; both > 0 && channel < 3; ++channel) sum[channel] += both * level(i, j, channel);
      total += both;
    }
  }
  return {sum[0] / total, sum[1] / total, sum[2] / total};
}

void expect_kernels_match(Random& random) {
  const auto side = [&](double most) { return int(random.log_uniform({1, most})); };
  const Size from{side(150), side(40)};
  const Size to{side(150), side(40)};
  const std::uint64_t key = random.bits();
  const auto level = [key](int x, int y, int channel) {
    return int(flowrun_random(key, (y * 1000 + x) * 3 + channel) & 0xFFU);
  };
  const double gain = random.uniform(0.5, 1.5);
  const double saturation = random.uniform(0, 2);
  const double degrees = random.uniform(-400, 400);

  Record sample = picture(from, level);
  move(sample, Affine::scale(double(to.width) / from.width, double(to.height) / from.height), to);
  for (const ColorOp& op : {ColorOp::linear(gain, -10), ColorOp::saturation(saturation), ColorOp::hue(degrees)}) {
    recolor(sample, op);
  }
  normalize(sample, {{{10, 20, 30}}, {{2, 4, 8}}});
  const std::vector<float> planes = floats_of(sample);
  const auto bytes = sample.open("image").tensor().values<std::uint8_t>();

  for (int pixel = 0; pixel < to.width * to.height; ++pixel) {
    Rgb rgb = plain_resize(level, from, to, pixel % to.width, pixel / to.width);
    for (double& value : rgb) value = std::clamp(value * gain - 10, 0.0, 255.0);
    rgb = through_hsv(rgb, saturation, degrees);
    for (int channel = 0; channel < 3; ++channel) {
      ASSERT_NEAR(planes[channel * to.width * to.height + pixel] * double(2 << channel) + 10 * (channel + 1),
                  rgb[channel], 0.05);
      ASSERT_NEAR(bytes[pixel * 3 + channel], rgb[channel], 0.55);
    }
  }
}

TEST(Kernels, MatchPlainLoopsOnEveryInstructionSet) {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    Random random(1);
    for (int trial = 0; trial < 150 && !HasFailure(); ++trial) expect_kernels_match(random);
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(Plan, AFillUndergoesOnlyTheColourOperationsAfterIt) {
  Record sample = picture({1, 1}, [](int, int, int) { return 100; });
  sample.default_fill = {{50, 50, 50}};
  recolor(sample, ColorOp::linear(1, 10));
  move(sample, {}, {2, 1});
  recolor(sample, ColorOp::linear(2, 0));
  EXPECT_THAT(reds_of(sample), ElementsAre(220, 100));
}

TEST(Plan, CroppedPixelsNeverComeBack) {
  Record sample = picture({6, 1}, [](int x, int, int) { return x == 2 || x == 3 ? 100 : 255; });
  move(sample, Affine::shift(-2, 0), {2, 1});
  Record enlarged = sample;
  move(sample, Affine::shift(1, 0), {4, 1});
  EXPECT_THAT(reds_of(sample), ElementsAre(0, 100, 100, 0));
  move(enlarged, Affine::scale(2, 1), {4, 1});
  EXPECT_THAT(reds_of(enlarged), ElementsAre(100, 100, 100, 100));
}

TEST(Plan, ASecondFillKeepsTheFirst) {
  Record sample = picture({1, 1}, [](int, int, int) { return 100; });
  move(sample, {}, {2, 1}, std::array<float, 3>{1, 1, 1}.data());
  move(sample, {}, {3, 1}, std::array<float, 3>{2, 2, 2}.data());
  EXPECT_THAT(reds_of(sample), ElementsAre(100, 1, 2));
}

TEST(Plan, EnlargingAfterAShrinkDoesNotBringTheDetailBack) {
  Record sample = picture({2, 1}, [](int x, int, int) { return 200 * x; });
  move(sample, Affine::scale(0.5, 1), {1, 1});
  move(sample, Affine::scale(2, 1), {2, 1});
  EXPECT_THAT(reds_of(sample), ElementsAre(100, 100));
}

TEST(Plan, AQuarterTurnIsExact) {
  Record sample = picture({3, 2}, [](int x, int y, int) { return 10 * y + x; });
  move(sample, Affine::rotation(90, {0, 0}).then(Affine::shift(0, 3)), {2, 3});
  EXPECT_THAT(reds_of(sample), ElementsAre(2, 12, 1, 11, 0, 10));
}

TEST(Plan, AWindowThatLeavesTheImageIsAllFill) {
  Record sample = picture({2, 2}, [](int, int, int) { return 100; });
  move(sample, Affine::shift(50, 0), {2, 1}, std::array<float, 3>{7, 7, 7}.data());
  EXPECT_THAT(reds_of(sample), ElementsAre(7, 7));
}

}  // namespace
}  // namespace flowrun::runtime
