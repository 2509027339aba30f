// Masks, class maps and keypoints against painted markers, through seeded chains of all the stages that move pixels.
#include <cstring>
#include <utility>

#include "tests/support/files.hpp"
#include "tests/support/pictures.hpp"

namespace flowrun::test {
namespace {

// Red tells the object, green its dots, and blue the padding.
constexpr int red_per_object = 60;
constexpr int head_green = 128;
constexpr int hand_green = 255;
const std::string blue_fill = "fill = [0, 0, 255]\n";

// An L with dots for its head, its left hand and its right hand. Its number is its label.
OwnedSample posed(int number) {
  const cv::Rect box(40 + 2 * number, 26, 80, 70 - number);
  cv::Mat mask = cv::Mat::zeros(120, 160, CV_8UC1);
  mask(box) = 1;
  mask({box.x, box.y, 24, 30}) = 0;
  cv::Mat image = cv::Mat::zeros(mask.size(), CV_8UC3);
  const int red = red_per_object * (number + 1);
  image.setTo(cv::Scalar(red, 0, 0), mask);
  OwnedSample sample;
  auto coordinate = sample.add<float>("keypoints", Meaning::keypoints, {1, 3, 3}).begin();
  for (int green = head_green; const cv::Point dot : {cv::Point(44, 14), cv::Point(66, 52), cv::Point(16, 50)}) {
    image({box.tl() + dot - cv::Point(6, 6), cv::Size(12, 12)}) = cv::Scalar(red, std::exchange(green, hand_green), 0);
    for (const int value : {box.x + dot.x, box.y + dot.y, 2}) *coordinate++ = float(value);
  }
  sample.set_attribute("keypoint_mirror", Value::list({0, 2, 1}));
  std::memcpy(sample.add<std::uint8_t>("image", Meaning::image, {120, 160, 3}).data(), image.data, 3 * image.total());
  std::memcpy(sample.add<std::uint8_t>("masks", Meaning::mask, {1, 120, 160}).data(), mask.data, mask.total());
  cv::Mat classes(mask.size(), CV_16SC1, sample.add<std::int16_t>("mask", Meaning::class_map, {120, 160}).data());
  mask.convertTo(classes, CV_16SC1, number + 1);
  sample.set_boxes(std::array{Box{float(box.x), float(box.y), float(box.br().x), float(box.br().y)}});
  sample.add<std::int64_t>("labels", Meaning::labels, {1})[0] = number;
  return sample;
}

struct Mover {
  std::string name;
  Harness stage;

  Mover(const std::string& stage_name, const std::string& parameters)
      : name(stage_name), stage(stage_name, parameters) {}
};

std::vector<Mover> all_movers() {
  std::vector<Mover> movers;
  const std::string always = "probability = 1\n";
  movers.emplace_back("affine",
                      blue_fill + "degrees = [-180, 180]\nshear_x = [-15, 15]\nscale = [0.8, 1.2]\ntranslate = 0.1");
  movers.emplace_back("center_crop", blue_fill + "width = 141\nheight = 133");
  movers.emplace_back("expand", blue_fill + always + "max_ratio = 1.3");
  movers.emplace_back("flip", always);
  movers.emplace_back("flip", always + "direction = 'vertical'");
  movers.emplace_back("iou_crop", always + "scale = [0.7, 1]");
  movers.emplace_back("letterbox", blue_fill + "size = 191");
  movers.emplace_back("mosaic", blue_fill + "size = 260");
  movers.emplace_back("pad", blue_fill + "border = [3, 5, 7, 11]");
  movers.emplace_back("rand_augment", blue_fill + always + "operations = 1\nmagnitude = 6\npolicy = 'timm'");
  movers.emplace_back("rand_augment", blue_fill + always + "operations = 1\nmagnitude = 15\npolicy = 'torchvision'");
  movers.emplace_back("random_crop", always + "area = [0.5, 1]");
  movers.emplace_back("resize", "width = 203\nheight = 171");
  movers.emplace_back("rotate", blue_fill + always + "degrees = [-180, 180]");
  movers.emplace_back("rotate", blue_fill + always + "degrees = [-30, 30]\nfit = true\nfilter = 'bicubic'");
  movers.emplace_back("trivial_augment", blue_fill + always);
  return movers;
}

// A policy's colour operations would wipe out the markers, so this is the next seed that draws a move.
std::uint64_t seed_that_moves(const Harness& policy, std::uint64_t seed) {
  for (const OwnedSample still = posed(0);; ++seed) {
    SampleCopy tried = still.copy();
    policy.apply(tried, seed);
    if (!std::ranges::equal(tried.boxes(), still.boxes())) return seed;
  }
}

// A mosaic's partners pass the stages before it, as they do in a run.
OwnedSample posed_through(std::span<const Mover* const> chain, int number, std::uint64_t seed) {
  OwnedSample sample = posed(number);
  for (std::size_t i = 0; i < chain.size(); ++i) {
    const auto& [name, stage] = *chain[i];
    const std::uint64_t own = 1000 * seed + 100 * i + 20 * std::uint64_t(number);
    if (name != "mosaic") {
      stage.apply(sample, name.ends_with("_augment") ? seed_that_moves(stage, own) : own);
      continue;
    }
    std::vector<OwnedSample> others;
    for (int other = 1; other <= 3; ++other) others.push_back(posed_through(chain.first(i), other, seed));
    stage.apply_with_partners(sample, {others[0], others[1], others[2]}, own);
  }
  return sample;
}

// Without its rim, where filters blend and masks round.
cv::Mat well_inside(const cv::Mat& region) {
  cv::Mat inner;
  cv::erode(region, inner, cv::Mat::ones(5, 5, CV_8UC1), {-1, -1}, 1, cv::BORDER_CONSTANT, 0);
  return inner;
}

// How much has been compared.
struct Tally {
  int object_pixels = 0;
  int padding_pixels = 0;
  int keypoints = 0;
  int handed_objects = 0;
};

void expect_masks_on_paint(const Sample& sample, const cv::Mat& image, Tally& tally) {
  const cv::Mat classes(image.size(), CV_16SC1, sample.read("mask").data);
  const std::span<const std::int64_t> labels = sample.read("labels").values<const std::int64_t>();
  for (int shown = -1; shown <= 4; ++shown) {
    const cv::Scalar paint(red_per_object * std::max(shown, 0), 0, shown < 0 ? 255 : 0);
    cv::Mat region;
    cv::inRange(image, paint - cv::Scalar::all(2), paint + cv::Scalar(2, 255, 2), region);
    region = well_inside(region);
    EXPECT_EQ(cv::countNonZero(region & (classes != shown)), 0) << "class " << shown;
    for (std::size_t row = 0; row < labels.size(); ++row) {
      const cv::Mat mask(image.size(), CV_8UC1, sample.read("masks").row(std::int64_t(row)).data);
      const bool is_own = labels[row] + 1 == shown;
      EXPECT_EQ(cv::countNonZero(region & (mask != (is_own ? 1 : 0))), 0) << "row " << row << " over class " << shown;
      if (is_own) tally.object_pixels += cv::countNonZero(region);
    }
    if (shown < 0) tally.padding_pixels += cv::countNonZero(region);
  }
}

void expect_keypoints_on_dots(const Sample& sample, const cv::Mat& image, std::int64_t row, Tally& tally) {
  const auto* points = static_cast<const Keypoint*>(sample.read("keypoints").row(row).data);
  const auto number = double(sample.read("labels").values<std::int64_t>()[std::size_t(row)]);
  for (int i = 0; i < 3; ++i) {
    if (points[i].visibility == 0) {
      EXPECT_EQ(points[i], Keypoint{});
      continue;
    }
    const cv::Rect around(int(points[i].x) - 1, int(points[i].y) - 1, 3, 3);
    const cv::Rect inside = around & cv::Rect({}, image.size());
    ASSERT_FALSE(inside.empty());
    const cv::Scalar paint = cv::mean(image(inside));
    if (inside != around || paint[2] > 0) continue;
    EXPECT_NEAR(paint[0], red_per_object * (number + 1), 10) << "keypoint " << i;
    EXPECT_NEAR(paint[1], i == 0 ? head_green : hand_green, 20) << "keypoint " << i;
    ++tally.keypoints;
  }
  const auto [head, left, right] = std::tie(points[0], points[1], points[2]);
  if (head.visibility == 0 || left.visibility == 0 || right.visibility == 0) return;
  // Head, left and right run clockwise, however often the image was mirrored.
  EXPECT_GT((left.x - head.x) * (right.y - head.y) - (left.y - head.y) * (right.x - head.x), 0);
  ++tally.handed_objects;
}

TEST(InstanceMarkers, StayUnderMasksClassMapAndKeypointsAndLeftStaysLeft) {
  const std::vector<Mover> movers = all_movers();
  std::vector<Tally> tallies(movers.size());
  for (std::uint64_t seed = 0; seed < 64; ++seed) {
    Random random(seed);
    std::vector<const Mover*> chain;
    std::string names;
    while (chain.size() < 5) {
      const Mover* next = &movers[random.integer<std::size_t>(0, movers.size() - 1)];
      if (std::ranges::count(chain, next) == 0) names += " " + chain.emplace_back(next)->name;
    }
    SCOPED_TRACE("seed " + std::to_string(seed) + ":" + names);
    const OwnedSample sample = posed_through(chain, 0, seed);
    const cv::Mat image = pixels_of(sample);
    Tally tally;
    expect_masks_on_paint(sample, image, tally);
    for (std::int64_t row = 0; row < std::ssize(sample.boxes()); ++row) {
      expect_keypoints_on_dots(sample, image, row, tally);
    }
    for (const Mover* mover : chain) {
      Tally& sum = tallies[std::size_t(mover - movers.data())];
      sum = {sum.object_pixels + tally.object_pixels, sum.padding_pixels + tally.padding_pixels,
             sum.keypoints + tally.keypoints, sum.handed_objects + tally.handed_objects};
    }
  }
  for (std::size_t i = 0; i < movers.size(); ++i) {
    SCOPED_TRACE(movers[i].name);
    EXPECT_GT(tallies[i].object_pixels, 20000);
    EXPECT_GT(tallies[i].padding_pixels, 20000);
    EXPECT_GT(tallies[i].keypoints, 20);
    EXPECT_GT(tallies[i].handed_objects, 5);
  }
}

}  // namespace
}  // namespace flowrun::test
