// The task `segmentation`, against plain loops and counts that are made by hand.
#include <flowrun/original_masks.hpp>
#include <flowrun/task.hpp>
#include <flowrun/testing.hpp>
#include <opencv2/imgcodecs.hpp>
#include <random>

#include "formats/json.hpp"
#include "tests/support/files.hpp"

namespace flowrun::test {
namespace {

using ::testing::ElementsAre;

struct Segmenter {
  explicit Segmenter(const std::string& levels = "{}", const Value& pictures = {})
      : harness("segmentation", "", trained(levels),
                Value::table({{"trained", trained(levels)}, {"pictures", pictures}})),
        task(harness.ability<flowrun_task>(FLOWRUN_TASK)) {}

  static Value trained(const std::string& levels) {
    return from_json(R"({"classes": ["a", "b", "c", "d"], "fields": {"mask": {"levels": )" + levels + "}}}");
  }

  testing::Harness harness;
  Task task;
};

// A batch of one sample, whose logits are sure of the `guesses`.
testing::OwnedSample batch_guessing(const std::vector<int>& guesses) {
  testing::OwnedSample batch;
  const auto logits = batch.add<float>("logits", Meaning::data, {1, 4, 1, std::ssize(guesses)});
  for (std::size_t i = 0; i < logits.size(); ++i) {
    const int guess = guesses[i % guesses.size()];
    logits[i] = guess < 0 ? NAN : std::cmp_equal(guess, i / guesses.size()) ? 1.F : 0.F;
  }
  batch.set_attribute("keys", Value::list({"photos/x.jpg"}));
  return batch;
}

void add_original_mask(Sample& batch, const std::vector<int>& classes, Size size, const Affine& to_original = {}) {
  const OriginalMasks::Header header{to_original, size, 1};
  std::vector<OriginalMasks::Run> runs;
  for (const int label : classes) {
    if (runs.empty() || runs.back().value != label) runs.push_back({label, 0});
    ++runs.back().length;
  }
  const auto head = std::as_bytes(std::span(&header, 1));
  const auto body = std::as_bytes(std::span(runs));
  const Field field = batch.add(OriginalMasks::field, Meaning::encoded, {}, {1, std::ssize(head) + std::ssize(body)});
  std::ranges::copy(body, std::ranges::copy(head, field.bytes().begin()).out);
}

void add_frame(Sample& batch, Size size, const std::array<float, 6>& corners) {
  std::ranges::copy(std::array{float(size.width), float(size.height)},
                    batch.add<float>("frame_size", Meaning::data, {1, 2}).begin());
  std::ranges::copy(corners, batch.add<float>("frame_corners", Meaning::points, {1, 3, 2}).begin());
}

TEST(Segmentation, ScoresTheOriginalsPixelsByBilinearLogits) {
  constexpr int width = 7;
  constexpr int height = 5;
  constexpr Size original{31, 17};
  const Segmenter scored;
  std::vector<std::vector<std::int64_t>> counts(4, std::vector<std::int64_t>(4));
  std::minstd_rand generator(1);  // NOLINT(bugprone-random-generator-seed)
  // A stretch, a letterbox, a crop and a turn.
  for (const Affine& to_batch : {Affine::scale(7 / 31.0, 5 / 17.0), Affine{0.2, 0, 0.4, 0, 0.2, 1},
                                 Affine{0.4, 0, -3.1, 0, 0.4, -1.1}, Affine{0.3, 0.1, -1.03, -0.1, 0.3, 2.03}}) {
    testing::OwnedSample batch;
    const auto logits = batch.add<float>("logits", Meaning::data, {1, 4, height, width});
    for (std::size_t i = 0; i < logits.size(); ++i) {
      logits[i] = i / width / height == 3 ? -9.F : float(generator() % 100000) / 1e4F;
    }
    std::vector<int> truth;
    for (int i = 0; i < original.width * original.height; ++i) {
      const int label = truth.emplace_back(i % 3 == 0 ? int(generator() % 4) - 1 : truth.back());
      const int line = i / original.width;
      const Point at = to_batch({i % original.width + 0.5, line + 0.5});
      if (label < 0 || at.x < 0 || at.x >= width || at.y < 0 || at.y >= height) continue;
      std::array<double, 4> sums{};
      for (int cell = 0; cell < 4 * height * width; ++cell) {
        const auto weight = [](double place, int pixel, int side) {
          return std::max(0.0, 1 - std::abs(std::clamp(place, 0.5, side - 0.5) - pixel - 0.5));
        };
        sums.at(std::size_t(cell / width / height)) +=
            logits[std::size_t(cell)] * weight(at.x, cell % width, width) * weight(at.y, cell / width % height, height);
      }
      ++counts[std::size_t(label)][std::size_t(std::ranges::max_element(sums) - sums.begin())];
    }
    add_original_mask(batch, truth, original, to_batch.inverse());
    scored.task.add(batch);
  }
  EXPECT_EQ(from_value<Charts>(scored.task.charts()).matrices.at(0).counts, counts);
}

TEST(Segmentation, MeansLeaveOutOnlyTheClassesThatNeitherSideHas) {
  testing::OwnedSample batch = batch_guessing({0, 0, 1, 1, 2, -1, 3});
  const std::vector truth{0, 0, 0, 1, 1, 1, -1};
  add_original_mask(batch, truth, {7, 1});
  std::ranges::copy(truth, batch.add<std::int16_t>("mask", Meaning::class_map, {1, 1, 7}).begin());
  const Segmenter scored;
  scored.task.add(batch);
  EXPECT_EQ(scored.task.badness(batch), Value::list({0.5}));
  EXPECT_EQ(from_value<Charts>(scored.task.charts()).matrices.at(0).columns.back(), "(not a number)");
  const Value metrics = scored.task.finish();
  EXPECT_EQ(metrics["iou_by_class"], Value::table({{"a", 2.0 / 3}, {"b", 0.25}, {"c", 0.0}}));
  EXPECT_DOUBLE_EQ(metrics["miou"].real(), (2.0 / 3 + 0.25) / 3);
  EXPECT_DOUBLE_EQ(metrics["dice"].real(), (0.8 + 0.4) / 3);
  EXPECT_EQ(metrics["pixel_accuracy"].real(), 0.5);
  EXPECT_TRUE(scored.task.finish()["miou"].is_null());

  batch.add<std::int16_t>("mask", Meaning::class_map, {1, 2, 14});
  EXPECT_THROW(scored.task.add(batch), Refusal);
}

TEST(Segmentation, WritesMasksOfTheOriginalsSizeInTheDatasLevels) {
  const TemporaryFolder folder;
  testing::OwnedSample batch = batch_guessing({0, 1, 1, 3});
  add_frame(batch, {8, 2}, {0, 0, 4, 0, 0, 1});
  const auto written = [&](const std::string& levels, const std::string& name) {
    const Value prediction = Segmenter(levels, folder.path().string()).task.predict(batch, 0);
    EXPECT_EQ(prediction["shares"], Value::table({{"a", 0.25}, {"b", 0.5}, {"d", 0.25}}));
    EXPECT_EQ(prediction["mask"].text(), (folder / name).string());
    const cv::Mat file = cv::imread(prediction["mask"].text(), cv::IMREAD_UNCHANGED);
    EXPECT_EQ(file.size(), cv::Size(8, 2));
    std::vector<int> values;
    file.row(1).reshape(1).convertTo(values, CV_32S);
    return values;
  };
  EXPECT_THAT(written("{}", "x.png"), ElementsAre(0, 0, 1, 1, 1, 1, 3, 3));
  EXPECT_THAT(written(R"({"d": [0], "a": [255], "c": [9]})", "x-2.png"), ElementsAre(255, 255, 1, 1, 1, 1, 0, 0));
  EXPECT_THAT(written(R"({"a": [0], "b": [700]})", "x-3.png"), ElementsAre(0, 0, 700, 700, 700, 700, 2, 2));
  const std::vector<int> blue_first = written(R"({"a": [1, 2, 3], "b": [4, 5, 6]})", "x-4.png");
  EXPECT_THAT(std::span(blue_first).subspan(3, 6), ElementsAre(3, 2, 1, 6, 5, 4));
}

TEST(Segmentation, GuessesNothingForWhatACropHides) {
  const TemporaryFolder folder;
  testing::OwnedSample batch = batch_guessing({0, 1});
  add_frame(batch, {4, 1}, {-1, 0, 3, 0, -1, 1});
  EXPECT_EQ(Segmenter().task.predict(batch, 0)["unseen"], Value(0.5));
  EXPECT_THROW(Segmenter("{}", folder.path().string()).task.predict(batch, 0), Refusal);
  EXPECT_TRUE(fs::is_empty(folder.path()));
}

TEST(Segmentation, GuessesNothingFromPaddingThatCoversACrop) {
  testing::OwnedSample batch = batch_guessing({0, 1, 1, 1});
  add_frame(batch, {4, 1}, {0, 0, 4, 0, 0, 1});
  std::ranges::copy(std::array{1, 1, 0, 0}, batch.add<std::uint8_t>("frame_mask", Meaning::mask, {1, 1, 4}).begin());
  EXPECT_EQ(Segmenter().task.predict(batch, 0)["unseen"], Value(0.25));  // one pixel beside the image still counts
}

TEST(Segmentation, NotesAMaskThatIsAllIgnored) {
  const Segmenter scored;
  const auto [table, instance] = scored.harness.ability<flowrun_task>(FLOWRUN_TASK);
  for (const int last : {0, -1}) {
    testing::OwnedSample sample;
    std::ranges::copy(std::array{-1, last}, sample.add<std::int16_t>("mask", Meaning::class_map, {1, 2}).begin());
    ASSERT_EQ(table->check(instance, sample.handle()), FLOWRUN_OK);
    EXPECT_EQ(scored.harness.findings().size(), -last);
  }
}

TEST(Segmentation, TheRecipeFollowsTheDataAndTheDevice) {
  const Segmenter scored;
  const auto recipe_for = [&](const std::string& request) {
    Value recipe;
    detail::check(scored.harness.ability<flowrun_task>(FLOWRUN_TASK)
                      .first->recipe(ValueView(from_json(request)).get(), recipe.receiver()));
    return recipe;
  };
  const Value small = recipe_for(R"({"proposal": {"image_side": 120}, "samples": 40})");
  EXPECT_EQ(small["vars"]["size"], Value(128));
  EXPECT_EQ(small["changes"]["run.epochs"], Value(60));
  EXPECT_FALSE(small["changes"].contains("train.flip.enabled"));
  EXPECT_EQ(recipe_for(R"({"proposal": {"image_side": 2000}})")["vars"]["size"], Value(256));
  EXPECT_EQ(recipe_for(R"({"proposal": {"image_side": 2000}, "on_gpu": true})")["vars"]["size"], Value(512));
  EXPECT_EQ(recipe_for(R"({"pretrained": false})")["vars"]["weights"], Value(""));
  EXPECT_EQ(recipe_for(R"({"stream": {"classes": ["air", "Left_lung"]}})")["changes"]["train.flip.enabled"],
            Value(false));
}

}  // namespace
}  // namespace flowrun::test
