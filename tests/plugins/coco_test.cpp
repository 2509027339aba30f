#include <map>

#include "formats/files.hpp"
#include "formats/json.hpp"
#include "plugins/models/ssd/prior_plan.hpp"
#include "plugins/tasks/detection/coco_precision.hpp"
#include "tests/support/files.hpp"

namespace flowrun::test {
namespace {

Box corners_of(const Value& entry) {
  const auto at = [&](std::size_t i) { return entry["bbox"].items()[i].real(); };
  return {float(at(0)), float(at(1)), float(at(0) + at(2)), float(at(1) + at(3))};
}

// The expected figures are those of pycocotools.
TEST(CocoPrecision, EqualsPycocotoolsOnRealDetections) {
  REQUIRE_DATA("voc100");
  std::map<std::int64_t, std::pair<std::vector<tasks::Truth>, std::vector<tasks::Detection>>> images;
  const Value truths = from_json(read_file(real_data("voc100") / "coco/instances_default.json"));
  for (const Value& entry : truths["annotations"].items()) {
    images[entry["image_id"].integer()].first.push_back({corners_of(entry), entry["category_id"].integer()});
  }
  const Value detections = from_json(read_file(real_data("voc100") / "coco/detections.json"));
  for (const Value& entry : detections.items()) {
    images[entry["image_id"].integer()].second.push_back(
        {corners_of(entry), entry["category_id"].integer(), float(entry["score"].real())});
  }
  tasks::CocoPrecision precision(30);
  for (const auto& [id, image] : images) precision.add_image(image.first, image.second);
  EXPECT_NEAR(precision.result()[0].value(), 0.346958, 1e-6);
  EXPECT_NEAR(precision.result()[1].value(), 0.610030, 1e-6);
  EXPECT_NEAR(precision.result()[2].value(), 0.353714, 1e-6);
}

TEST(CocoPrecision, CountsEachLevelOfOverlapAndPassesOverDifficultObjects) {
  tasks::CocoPrecision precision(2);
  EXPECT_FALSE(precision.result()[0]);
  const std::vector<tasks::Truth> truths{{{0, 0, 100, 100}, 0}, {{200, 0, 300, 100}, 0, true}};
  precision.add_image(truths, {{{200, 0, 300, 100}, 0, 0.9F}, {{0, 0, 100, 72}, 0, 0.5F}});
  EXPECT_DOUBLE_EQ(precision.result()[0].value(), 0.5);
  EXPECT_DOUBLE_EQ(precision.result()[1].value(), 1);
  EXPECT_DOUBLE_EQ(precision.result()[2].value(), 0);
}

TEST(CocoPrecision, EqualScoresRankByImageId) {
  const auto with_ids = [](std::int64_t of_the_wrong, std::int64_t of_the_right) {
    tasks::CocoPrecision precision(1);
    const std::vector<tasks::Truth> truths{{{0, 0, 9, 9}, 0}};
    precision.add_image({}, {{{0, 0, 9, 9}, 0, 0.5F}}, of_the_wrong);
    precision.add_image(truths, {{{0, 0, 9, 9}, 0, 0.5F}}, of_the_right);
    return precision.result()[0].value();
  };
  EXPECT_DOUBLE_EQ(with_ids(1, 2), 0.5);
  EXPECT_DOUBLE_EQ(with_ids(2, 1), 1);
}

TEST(AveragePrecision, ACrowdExcusesWhatIsHalfInsideItAndHidesNoObject) {
  const std::vector<tasks::Truth> truths{{{0, 0, 100, 100}, 0, true, true}, {{10, 10, 30, 30}, 0}, {{0, 0, 9, 9}, 1}};
  const auto with_first = [&](const Box& box, std::int64_t label) {
    tasks::AveragePrecision precision(2);
    precision.add_image(truths, {{box, label, 0.9F}, {{10, 10, 30, 30}, 0, 0.5F}, {{0, 0, 9, 9}, 1, 0.5F}});
    return precision.of_class(std::size_t(label)).value().all_point;
  };
  EXPECT_EQ(with_first({90, 0, 110, 10}, 0), 1);
  EXPECT_EQ(with_first({91, 0, 111, 10}, 0), 0.5);
  EXPECT_EQ(with_first({50, 50, 60, 60}, 1), 0.5);
}

TEST(PriorPlan, IsThePapersForSsd300AndSsd512) {
  const auto expect = [](int side, const std::vector<int>& maps, const std::vector<double>& sizes, std::size_t count,
                         double first_center) {
    std::vector<Size> cells;
    for (const int map : maps) cells.push_back({map, map});
    const models::PriorPlan plan = models::PriorPlan().completed("vgg16", maps.size(), {side, side});
    EXPECT_THAT(plan.sizes, ::testing::Pointwise(::testing::DoubleNear(1e-9), sizes));
    const std::vector<Box> priors = plan.place(cells, {side, side}, {side, side});
    EXPECT_EQ(priors.size(), count);
    EXPECT_NEAR(priors[0].center().x, first_center, 1e-5);
  };
  expect(300, {38, 19, 10, 5, 3, 1}, {30, 60, 111, 162, 213, 264, 315}, 8732, 4);
  expect(512, {64, 32, 16, 8, 4, 2, 1}, {35.84, 76.8, 153.6, 230.4, 307.2, 384, 460.8, 537.6}, 24564, 4);
}

TEST(PriorPlan, SmallestLowersTheFineMapsAndKeepsTheCoarseOnes) {
  EXPECT_THAT(models::PriorPlan{.smallest = 0.04}.completed("vgg16", 6, {300, 300}).sizes,
              ::testing::Pointwise(::testing::DoubleNear(1e-9), std::vector<double>{12, 24, 48, 96, 192, 264, 315}));
  const models::PriorPlan both{.sizes = {1, 2, 3, 4}, .smallest = 0.04};
  EXPECT_THROW(both.completed("small", 3, {256, 256}), Refusal);
}

}  // namespace
}  // namespace flowrun::test
