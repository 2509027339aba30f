// Boxes, points and masks against markers that are painted into the image, through the stages that move them.
#include <cstring>
#include <set>

#include "tests/support/files.hpp"
#include "tests/support/pictures.hpp"

namespace flowrun::test {
namespace {

using MarkedChain = std::vector<std::pair<std::string, std::string>>;  // stages and their parameters

// Each sample has one object. Its number is its label, and shows in its attribute, its mask and its paint.
cv::Rect object_numbered(int number) { return {36 + 3 * number, 32 - number, 70 + number, 60}; }

std::array<cv::Point, 4> corners_of(const cv::Rect& box) {
  return {box.tl(), cv::Point(box.br().x, box.y), box.br(), cv::Point(box.x, box.br().y)};
}

void add_pixels(Sample& sample, const std::string& name, Meaning meaning, const Shape& shape, const cv::Mat& pixels) {
  const auto target = sample.add<std::uint8_t>(name, meaning, shape);
  std::memcpy(target.data(), pixels.data, target.size());
}

// The paint covers the whole box, or else a dot on each of its corners.
OwnedSample painted(int number, bool whole_box) {
  const cv::Rect box = object_numbered(number);
  OwnedSample sample;
  auto coordinate = sample.add<float>("corners", Meaning::points, {4, 2}).begin();
  cv::Mat mask(120, 160, CV_8UC1, cv::Scalar(0));
  for (const cv::Point& corner : corners_of(box)) {
    *coordinate++ = float(corner.x);
    *coordinate++ = float(corner.y);
    mask(whole_box ? box : cv::Rect(corner - cv::Point(4, 4), cv::Size(8, 8))).setTo(number + 1);
  }
  cv::Mat image(mask.size(), CV_8UC3, cv::Scalar::all(0));
  image.setTo(cv::Scalar(60 * (number + 1), 255, 0), mask);
  add_pixels(sample, "image", Meaning::image, {120, 160, 3}, image);
  add_pixels(sample, "classes", Meaning::mask, {120, 160}, mask);
  add_pixels(sample, "instances", Meaning::mask, {1, 120, 160}, mask);
  sample.set_boxes(std::array{Box{float(box.x), float(box.y), float(box.br().x), float(box.br().y)}});
  sample.add<std::int64_t>("labels", Meaning::labels, {1})[0] = number;
  sample.add<float>("weight", Meaning::attribute, {1})[0] = float(10 * number);
  return sample;
}

// A mosaic's partners pass the stages before it, as they do in a run.
OwnedSample painted_through(std::span<const Harness> stages, std::size_t mosaic, int number, bool whole_box,
                            std::uint64_t seed) {
  OwnedSample sample = painted(number, whole_box);
  for (std::size_t i = 0; i < stages.size(); ++i) {
    if (i != mosaic) {
      stages[i].apply(sample, 10 * seed + i);
      continue;
    }
    std::vector<OwnedSample> others;
    for (int other = 1; other <= 3; ++other) {
      others.push_back(painted_through(stages.first(i), mosaic, other, whole_box, seed));
    }
    stages[i].apply_with_partners(sample, {others[0], others[1], others[2]}, seed);
  }
  return sample;
}

// Where one object shows in the image and in both masks.
struct Traces {
  cv::Mat green;
  cv::Mat red;
  cv::Mat classes;
  cv::Mat instance;
};

Traces traces_of(const Sample& sample, std::size_t row, int number) {
  const cv::Mat image = pixels_of(sample);
  Traces traces;
  cv::extractChannel(image, traces.red, 0);
  cv::extractChannel(image, traces.green, 1);
  traces.classes = cv::Mat(image.size(), CV_8UC1, sample.read("classes").data) == number + 1;
  traces.instance = cv::Mat(image.size(), CV_8UC1, sample.read("instances").row(std::int64_t(row)).data) == number + 1;
  return traces;
}

cv::Point2d centroid_in(const cv::Mat& levels, const cv::Rect& window) {
  const cv::Moments light = cv::moments(levels(window));
  return {window.x + light.m10 / light.m00 + 0.5, window.y + light.m01 / light.m00 + 0.5};
}

void expect_within(const cv::Point2d& found, const cv::Point2d& wanted, double pixels, const char* what) {
  EXPECT_NEAR(found.x, wanted.x, pixels) << what;
  EXPECT_NEAR(found.y, wanted.y, pixels) << what;
}

// False if a dot lies too near the edge to be measured.
bool expect_row_on_its_dots(const Sample& sample, std::size_t row) {
  const auto number = int(sample.read("labels").values<std::int64_t>()[row]);
  EXPECT_EQ(sample.read("weight").values<float>()[row], float(10 * number));
  const auto points = sample.read("corners").values<float>().subspan(8 * std::size_t(number), 8);
  const Traces traces = traces_of(sample, row, number);
  cv::Point2d least(1e9, 1e9);
  cv::Point2d most(-1e9, -1e9);
  for (std::size_t i = 0; i < points.size(); i += 2) {
    const cv::Point2d point(points[i], points[i + 1]);
    const cv::Rect window(int(point.x) - 13, int(point.y) - 13, 27, 27);
    if ((window & cv::Rect(0, 0, sample.width(), sample.height())) != window) return false;
    const cv::Point2d dot = centroid_in(traces.green, window);
    expect_within(point, dot, 0.25, "point");
    // Rounding each edge of a mask to whole pixels can move it by exactly one half.
    expect_within(centroid_in(traces.classes, window), point, 0.501, "mask");
    expect_within(centroid_in(traces.instance, window), point, 0.501, "stack of masks");
    EXPECT_NEAR(255 * cv::sum(traces.red(window))[0] / cv::sum(traces.green(window))[0], 60 * (number + 1), 10);
    least = {std::min(least.x, dot.x), std::min(least.y, dot.y)};
    most = {std::max(most.x, dot.x), std::max(most.y, dot.y)};
  }
  const Box box = sample.boxes()[row];
  expect_within(cv::Point2d(box.x0, box.y0), least, 0.5, "box");
  expect_within(cv::Point2d(box.x1, box.y1), most, 0.5, "box");
  return true;
}

// Returns how many objects were measured.
int expect_objects_on_their_dots(const MarkedChain& chain, std::uint64_t seeds) {
  std::vector<Harness> stages;
  std::size_t mosaic = chain.size();
  for (const auto& [stage, parameters] : chain) {
    if (stage == "mosaic") mosaic = stages.size();
    stages.emplace_back(stage, parameters);
  }
  int measured = 0;
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const OwnedSample sample = painted_through(stages, mosaic, 0, false, seed);
    EXPECT_EQ(sample.read("instances").shape, (Shape{std::ssize(sample.boxes()), sample.height(), sample.width()}));
    for (std::size_t row = 0; row < sample.boxes().size(); ++row) {
      measured += expect_row_on_its_dots(sample, row) ? 1 : 0;
    }
  }
  return measured;
}

const std::string upright_map = "scale = [0.8, 1.3]\ntranslate = 0.05\nfill = 0\n";
const std::string oblique_map = upright_map + "degrees = [-180, 180]\nshear_x = [-15, 15]\nshear_y = [-15, 15]\n";
const std::string roomy_mosaic = "size = 440\ncenter = [0.45, 0.55]\nfill = 0";  // it cuts no image

TEST(Markers, AreFollowedThroughAffine) {
  for (const std::string filter : {"bilinear", "bicubic"}) {
    for (const std::string& map : {upright_map, oblique_map}) {
      EXPECT_EQ(expect_objects_on_their_dots({{"affine", map + "size = 280\nfilter = '" + filter + "'"}}, 15), 15);
    }
  }
}

TEST(Markers, AreFollowedThroughMosaic) { EXPECT_EQ(expect_objects_on_their_dots({{"mosaic", roomy_mosaic}}, 10), 40); }

// The affine's canvas is too small for some objects, so that their rows are dropped.
TEST(Markers, AreFollowedThroughResizeMosaicAffineAndFlip) {
  for (const std::string& map : {upright_map, oblique_map}) {
    const MarkedChain chain{{"resize", "longer_side = 173"},
                            {"mosaic", roomy_mosaic},
                            {"affine", map + "size = 360\nmin_visible = 0.9"},
                            {"flip", ""}};
    EXPECT_GE(expect_objects_on_their_dots(chain, 25), 20);
  }
}

TEST(Markers, AreFollowedIntoAMosaicOfTurnedImages) {
  const MarkedChain chain{{"affine", "degrees = [-10, 10]\nfill = 0"}, {"mosaic", roomy_mosaic}};
  EXPECT_EQ(expect_objects_on_their_dots(chain, 10), 40);
}

TEST(Markers, AreFollowedThroughLetterboxAndPad) {
  for (const std::string size : {"size = 131", "width = 301\nheight = 170", "size = 200\ncenter = false"}) {
    const MarkedChain chain{{"letterbox", size + "\nfill = 0"},
                            {"pad", "border = [3, 5, 7, 11]\nmultiple_of = 32\ncenter = true\nfill = 0"}};
    EXPECT_EQ(expect_objects_on_their_dots(chain, 1), 1) << size;
  }
}

TEST(Markers, ThatAMosaicCutsOffLoseTheSamePartOfTheirBoxesAndMasks) {
  std::vector<Harness> stages;
  stages.emplace_back("mosaic", "size = 200\ncenter = [0, 1]\nfill = 0");
  std::set<std::size_t> counts;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const OwnedSample sample = painted_through(stages, 0, 0, true, seed);
    counts.insert(sample.boxes().size());
    cv::Mat green;
    cv::extractChannel(pixels_of(sample), green, 1);
    int boxed_pixels = 0;
    for (std::size_t row = 0; row < sample.boxes().size(); ++row) {
      const auto number = int(sample.read("labels").values<std::int64_t>()[row]);
      EXPECT_EQ(sample.read("weight").values<float>()[row], float(10 * number));
      const Box box = sample.boxes()[row];
      const cv::Rect expected(int(box.x0), int(box.y0), int(box.width()), int(box.height()));
      const Traces traces = traces_of(sample, row, number);
      const cv::Mat paint = traces.red == 60 * (number + 1);
      for (const cv::Mat& trace : {paint, traces.classes, traces.instance}) {
        EXPECT_EQ(cv::boundingRect(trace), expected);
      }
      boxed_pixels += expected.area();
    }
    EXPECT_EQ(cv::countNonZero(green), boxed_pixels);
  }
  EXPECT_TRUE(counts.contains(2) && counts.contains(4));
}

}  // namespace
}  // namespace flowrun::test
