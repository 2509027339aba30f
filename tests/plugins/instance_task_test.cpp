// The task `instances`, against arithmetic. tools/verify/coco_instances.py compares it with pycocotools on real data.
#include <flowrun/original_masks.hpp>
#include <flowrun/task.hpp>
#include <flowrun/testing.hpp>

#include "formats/json.hpp"
#include "tests/support/files.hpp"

namespace flowrun::test {
namespace {

constexpr Size photo_size{120, 100};
constexpr Affine to_photo{2, 0, 0, 0, 2, -20};  // the model gets it at half its size, below some padding

Value stream_having(const std::string& part) {
  Value stream = from_json(R"({"classes": ["cat"], "fields": {"boxes": {"meaning": "boxes"}}})");
  stream.entry("fields").entry(part) =
      part == "masks" ? from_json(R"({"meaning": "mask"})")
                      : from_json(R"({"meaning": "keypoints", "names": ["l", "r"], "sigmas": [0.05, 0.1]})");
  return stream;
}

struct InstancesOf {
  explicit InstancesOf(const std::string& part, const std::string& validated_on = "")
      : harness("instances", "", stream_having(validated_on.empty() ? part : validated_on),
                Value::table({{"trained", stream_having(part)}})),
        task(harness.ability<flowrun_task>(FLOWRUN_TASK)) {}

  Value scores_of(const Sample& batch) const {
    task.add(batch);
    return task.finish();
  }

  testing::Harness harness;
  Task task;
};

void put_floats(Sample& batch, const char* name, const Shape& shape, const std::vector<float>& values,
                Meaning meaning = Meaning::data) {
  std::ranges::copy(values, batch.add<float>(name, meaning, shape).begin());
}

// Its one object lies from (20, 20) to (60, 60) in the photo, and so does the box of its one detection.
testing::OwnedSample scene_with_one_object() {
  testing::OwnedSample batch;
  put_floats(batch, "boxes", {1, 1, 4}, {10, 20, 30, 40});
  batch.add<std::int64_t>("labels", Meaning::data, {1, 1})[0] = 0;
  put_floats(batch, "detections", {1, 1, 6}, {10, 20, 30, 40, 0.9F, 0});
  batch.set_attribute("to_original", from_json("[[2, 0, 0, 0, 2, -20]]"));
  put_floats(batch, "frame_size", {1, 2}, {120, 100});
  put_floats(batch, "frame_corners", {1, 3, 2}, {0, 10, 60, 10, 0, 60});
  return batch;
}

// The object has the first `rows` of its box. The model gives the upper half, of which torchvision makes 713 pixels
// within the first 20 rows.
testing::OwnedSample scene_with_mask(int rows) {
  testing::OwnedSample batch = scene_with_one_object();
  std::vector<float> cells(16);
  std::fill_n(cells.begin(), 8, 0.875F);
  put_floats(batch, "detection_masks", {1, 1, 4, 4}, cells);
  std::vector<OriginalMasks::Run> runs{{0, 20 * 120 + 20}};
  for (int row = 0; row < rows; ++row) runs.insert(runs.end(), {{1, 40}, {0, 80}});
  runs.push_back({0, (80 - rows) * 120 - 20});
  const OriginalMasks::Header header{to_photo, photo_size, 1};
  const auto body = std::as_bytes(std::span(runs));
  const auto bytes = std::as_writable_bytes(
      batch.add<std::uint8_t>(OriginalMasks::field, Meaning::data, {1, std::int64_t(sizeof header + body.size())}));
  std::ranges::copy(body, std::ranges::copy(std::as_bytes(std::span(&header, 1)), bytes.begin()).out);
  return batch;
}

TEST(InstanceTask, AMaskIsScoredInThePixelsOfThePhoto) {
  const InstancesOf masks("masks");
  EXPECT_EQ(masks.task.goals().keys().at(0), "mask_ap");
  // An IoU of 713 / 1240 passes two of the ten levels.
  const Value scores = masks.scores_of(scene_with_mask(31));
  EXPECT_DOUBLE_EQ(scores["coco_ap"].real(), 1);
  EXPECT_NEAR(scores["mask_ap"].real(), 0.2, 1e-9);
  EXPECT_NEAR(scores["mask_ap_medium"].real(), 0.2, 1e-9);
  EXPECT_TRUE(scores["mask_ap_small"].is_null());
  EXPECT_NEAR(masks.task.badness(scene_with_mask(40)).items().at(0).real(), 1 - 713 / 1600.0, 1e-9);
  EXPECT_NEAR(masks.scores_of(scene_with_mask(20))["mask_ap_small"].real(), 0.8, 1e-9);
}

// The expected text is pycocotools' for torchvision's pasting.
TEST(InstanceTask, APredictedMaskIsCocosRunLengths) {
  const Value mask = InstancesOf("masks").task.predict(scene_with_mask(1), 0)["detections"].items().at(0)["mask"];
  EXPECT_EQ(mask["size"], Value::list({100, 120}));
  EXPECT_EQ(mask["counts"].text(),
            R"(\R2<g23M2N101O000000000000000000000000000000000000000000000000000000000000O2O1N2Mjj5)");
}

TEST(InstanceTask, AMaskFollowsAMirrorAndSurvivesAnyBox) {
  const InstancesOf masks("masks");
  testing::OwnedSample batch = scene_with_mask(1);
  put_floats(batch, "frame_corners", {1, 3, 2}, {0, 60, 60, 60, 0, 10});
  std::vector<std::uint8_t> photo(std::size_t{120} * 100 * 3);
  const auto is_painted = [&](std::size_t x, std::size_t y) { return photo[3 * (y * 120 + x) + 1] > 0; };
  masks.task.draw(batch, 0, {photo.data(), DType::of<std::uint8_t>(), {100, 120, 3}});
  EXPECT_TRUE(is_painted(40, 70));
  EXPECT_FALSE(is_painted(40, 50));
  for (const float side : {NAN, INFINITY, 1e12F, -5.0F}) {
    put_floats(batch, "detections", {1, 1, 6}, {10, 20, side, side, 0.9F, 0});
    EXPECT_EQ(masks.scores_of(batch)["mask_ap"].real(), 0) << side;
  }
}

TEST(InstanceTask, KeypointsAreScoredByTheirSigmasAndOnlyWhereLabelled) {
  const InstancesOf keypoints("keypoints");
  testing::OwnedSample batch = scene_with_one_object();
  put_floats(batch, "detection_keypoints", {1, 1, 2, 3}, {12, 25, 7, 22, 25, 8});
  const auto ap_with = [&](const std::vector<float>& truth) {
    put_floats(batch, "keypoints", {1, 1, 2, 3}, truth);
    return keypoints.scores_of(batch)["keypoint_ap"];
  };
  // Four pixels off, in an area of 1600, give exp(-0.5) = 0.61 for the first and exp(-0.125) = 0.88 for the second.
  EXPECT_NEAR(ap_with({10, 25, 2, 0, 0, 0}).real(), 0.3, 1e-9);
  EXPECT_NEAR(ap_with({0, 0, 0, 20, 25, 1}).real(), 0.8, 1e-9);
  EXPECT_NEAR(ap_with({10, 25, 2, 20, 25, 2}).real(), 0.5, 1e-9);
  EXPECT_TRUE(ap_with({0, 0, 0, 0, 0, 0}).is_null());
  EXPECT_EQ(to_json(keypoints.task.predict(batch, 0)["detections"].items().at(0)["keypoints"].items().at(1)),
            to_json(from_json(R"({"name": "r", "x": 44.0, "y": 30.0, "score": 8.0})")));
}

TEST(InstanceTask, AChainWithoutTheModelsPartsIsRefused) {
  EXPECT_THAT(message_of<Error>([] { InstancesOf("masks", "keypoints"); }), ::testing::HasSubstr("`masks = true`"));
}

TEST(InstanceTask, TheRecipeFollowsTheFieldsAndMirrorsOnlyKnownPairs) {
  const InstancesOf any("masks");
  const auto recipe_for = [&](const Value& stream) {
    const Value request = to_value(contract::RecipeRequest{.stream = stream, .samples = 100});
    Value recipe;
    detail::check(
        any.harness.ability<flowrun_task>(FLOWRUN_TASK).first->recipe(ValueView(request).get(), recipe.receiver()));
    return from_value<contract::Recipe>(recipe);
  };
  EXPECT_EQ(recipe_for(stream_having("masks")).model, "torchvision:maskrcnn_resnet50_fpn");
  Value stream = stream_having("keypoints");
  EXPECT_EQ(recipe_for(stream).model, "torchvision:keypointrcnn_resnet50_fpn");
  EXPECT_EQ(recipe_for(stream).changes["train.flip.probability"], Value(0));
  stream.entry("fields").entry("keypoints").entry("mirror") = Value::list({1, 0});
  EXPECT_FALSE(recipe_for(stream).changes.contains("train.flip.probability"));
}

}  // namespace
}  // namespace flowrun::test
