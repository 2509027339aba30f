// The tasks' curves, matrices and ranking of samples, against counts that are made by hand or by plain loops.
#include <cmath>
#include <flowrun/task.hpp>
#include <flowrun/testing.hpp>
#include <numeric>
#include <random>

#include "formats/json.hpp"
#include "tests/support/files.hpp"

namespace flowrun::test {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::Pointwise;
using CountRows = std::vector<std::vector<std::int64_t>>;

struct TaskOfClasses {
  TaskOfClasses(const char* name, std::int64_t classes)
      : harness(name, "", stream_with(classes), Value::table({{"trained", stream_with(classes)}})),
        task(harness.ability<flowrun_task>(FLOWRUN_TASK)) {}

  static Value stream_with(std::int64_t classes) {
    Value names = Value::list();
    for (std::int64_t label = 0; label < classes; ++label) names.append("c" + std::to_string(label));
    return Value::table({{"classes", names}});
  }

  Charts charts() const { return from_value<Charts>(task.charts()); }
  std::vector<double> badness(const Sample& batch) const {
    return from_value<std::vector<double>>(task.badness(batch));
  }

  testing::Harness harness;
  Task task;
};

TEST(ClassCharts, AreWhatPlainLoopsCount) {
  constexpr std::size_t samples = 400;
  constexpr std::size_t classes = 4;
  testing::OwnedSample batch;
  const auto labels = batch.add<std::int64_t>("labels", Meaning::labels, {samples});
  const auto logits = batch.add<float>("logits", Meaning::data, {samples, classes});
  std::minstd_rand generator(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<std::array<double, classes>> chances(samples);
  std::vector<double> losses;
  CountRows counts(classes, std::vector<std::int64_t>(classes));
  for (std::size_t i = 0; i < samples; ++i) {
    const std::size_t truth = generator() % classes;
    labels[i] = std::int64_t(truth);
    double total = 0;
    for (std::size_t label = 0; label < classes; ++label) {
      logits[i * classes + label] = float(generator() % 6) + (label == truth ? 102.F : 100.F);  // with many ties
      total += chances[i][label] = std::exp(double(logits[i * classes + label]));
    }
    for (double& chance : chances[i]) chance /= total;
    losses.push_back(-std::log(chances[i][truth]));
    ++counts[truth][std::size_t(std::ranges::max_element(chances[i]) - chances[i].begin())];
  }
  const TaskOfClasses scored("classification", classes);
  scored.task.add(batch);
  EXPECT_THAT(scored.badness(batch), Pointwise(DoubleNear(1e-5), losses));
  const Charts charts = scored.charts();
  EXPECT_EQ(charts.matrices.at(0).counts, counts);

  const std::vector<contract::Curve>& curves = charts.plots.at(0).curves;
  ASSERT_EQ(curves.size(), 1 + classes);
  for (std::size_t number = 0; number < curves.size(); ++number) {
    // Recall and precision.
    const auto at = [&](double threshold) {
      std::array<double, 3> sums{};
      for (std::size_t cell = 0; cell < samples * classes; ++cell) {
        if (number > 0 && cell % classes != number - 1) continue;
        const bool is_true = std::cmp_equal(labels[cell / classes], cell % classes);
        const bool is_taken = chances[cell / classes][cell % classes] >= threshold;
        sums = {sums[0] + (is_true && is_taken ? 1 : 0), sums[1] + (is_true ? 1 : 0), sums[2] + (is_taken ? 1 : 0)};
      }
      return std::array{sums[0] / sums[1], sums[0] / sums[2]};
    };
    const contract::Curve& curve = curves[number];
    EXPECT_THAT(curve.x.size(), ::testing::AllOf(::testing::Ge(25), ::testing::Le(52))) << curve.name;
    EXPECT_NEAR(curve.x.back(), at(0.02)[0], 1e-4) << curve.name;
    for (std::size_t i = 0; i < curve.x.size(); ++i) {
      EXPECT_THAT((std::array{curve.x[i], curve.y[i]}), Pointwise(DoubleNear(1e-4), at(curve.at[i] - 5.1e-5)))
          << curve.name << " at " << curve.at[i];
    }
  }
  scored.task.finish();
  EXPECT_EQ(scored.charts().matrices.at(0).counts, CountRows(classes, std::vector<std::int64_t>(classes)));
  EXPECT_TRUE(scored.charts().plots.at(0).curves.at(0).x.empty());
}

TEST(ClassCharts, LogitsThatAreNotNumbersGiveNoPrediction) {
  testing::OwnedSample batch;
  std::ranges::fill(batch.add<std::int64_t>("labels", Meaning::labels, {3}), 0);
  std::ranges::copy(std::array{NAN, 0.F, INFINITY, 0.F, 0.F, -INFINITY},
                    batch.add<float>("logits", Meaning::data, {3, 2}).begin());
  const TaskOfClasses scored("classification", 2);
  scored.task.add(batch);
  EXPECT_THAT(scored.badness(batch), ElementsAre(::testing::IsNan(), ::testing::IsNan(), DoubleNear(0, 1e-6)));
  EXPECT_EQ(scored.charts().matrices.at(0).counts, (CountRows{{1, 0}, {0, 0}}));
  EXPECT_THAT(scored.charts().plots.at(0).curves.at(0).x, ElementsAre(0.3333));
}

// For each k from 1 to 15, the class 1000 k is taken for the next one k times.
TEST(ClassCharts, OfTwentyThousandClassesTheMostConfusedAreShown) {
  constexpr std::int64_t classes = 20000;
  const TaskOfClasses scored("classification", classes);
  for (std::int64_t k = 1; k <= 15; ++k) {
    testing::OwnedSample batch;
    std::ranges::fill(batch.add<std::int64_t>("labels", Meaning::labels, {1}), 1000 * k);
    const auto logits = batch.add<float>("logits", Meaning::data, {1, classes});
    std::ranges::fill(logits, 0.F);
    logits[std::size_t(1000 * k + 1)] = 20;
    for (std::int64_t time = 0; time < k; ++time) scored.task.add(batch);
  }
  const contract::Matrix matrix = scored.charts().matrices.at(0);
  ASSERT_EQ(matrix.rows.size(), 21);
  for (std::size_t k = 6; k <= 15; ++k) {
    EXPECT_EQ(matrix.rows[2 * (k - 6)], "c" + std::to_string(1000 * k));
    EXPECT_EQ(matrix.counts[2 * (k - 6)][2 * (k - 6) + 1], k);
  }
  EXPECT_EQ(matrix.counts[20][20], 1 + 2 + 3 + 4 + 5);
  const contract::Plot plot = scored.charts().plots.at(0);
  ASSERT_EQ(plot.curves.size(), 8);
  EXPECT_EQ(plot.curves[1].name, "c9000");
  EXPECT_LT(to_json(scored.task.charts()).size(), 4000);
}

TEST(DetectionCharts, EveryObjectAndEveryPlausibleDetectionIsInOneCell) {
  // Object i is the square of 10 at x = 20 i. The fifth is difficult.
  const std::array labels{0, 0, 1, 1, 0, 0};
  testing::OwnedSample scene;
  std::ranges::copy(labels, scene.add<std::int64_t>("labels", Meaning::labels, {1, 6}).begin());
  std::ranges::copy(std::array{0, 0, 0, 0, 1, 0},
                    scene.add<std::uint8_t>("difficult", Meaning::attribute, {1, 6}).begin());
  auto box = scene.add<float>("boxes", Meaning::boxes, {1, 6, 4}).begin();
  for (const float x : {0.F, 20.F, 40.F, 60.F, 80.F, 100.F}) {
    box = std::ranges::copy(std::array{x, 0.F, x + 10, 10.F}, box).out;
  }
  const std::vector<std::array<float, 3>> found{
      {0, 0.95F, 1},   // of another class, on an object that a later detection gets right
      {0, 0.9F, 0},    // right
      {1, 0.8F, 0},    // the same object again
      {20, 0.7F, 1},   // of another class
      {80, 0.65F, 0},  // ignored
      {40, 0.6F, 1},   // right
      {65, 0.5F, 1},   // an IoU of a third
      {100, 0.2F, 0},  // right, but too unsure for the matrix
  };
  auto row = scene.add<float>("detections", Meaning::data, {1, std::ssize(found), 6}).begin();
  for (const auto& [x, score, label] : found) {
    row = std::ranges::copy(std::array{x, 0.F, x + 10, 10.F, score, label}, row).out;
  }
  const TaskOfClasses scored("detection", 2);
  scored.task.add(scene);
  EXPECT_THAT(scored.badness(scene), ElementsAre(6));
  const Charts charts = scored.charts();
  EXPECT_THAT(charts.matrices.at(0).rows, ElementsAre("c0", "c1", "(background)"));
  EXPECT_EQ(charts.matrices.at(0).counts, (CountRows{{1, 1, 1}, {0, 1, 1}, {1, 2, 0}}));

  const std::vector<contract::Curve>& curves = charts.plots.at(0).curves;
  ASSERT_EQ(curves.size(), 3);
  EXPECT_THAT(curves[0].at, ElementsAre(0.9, 0.6, 0.2));
  EXPECT_THAT(curves[0].x, ElementsAre(0.2, 0.4, 0.6));
  EXPECT_THAT(curves[0].y, ElementsAre(0.5, 0.4, 0.4286));
  EXPECT_THAT(curves[1].x, ElementsAre(0.3333, 0.6667));
  EXPECT_THAT(curves[1].y, ElementsAre(1, 0.6667));
  EXPECT_THAT(curves[2].x, ElementsAre(0.5));
  EXPECT_THAT(curves[2].y, ElementsAre(0.3333));
}

TEST(RegressionCharts, ASampleIsAsBadAsItsOwnRmse) {
  const Value field = Value::table({{"names", Value::list({"x", "y"})}});
  const Value stream = Value::table({{"fields", Value::table({{"targets", field}})}});
  const testing::Harness harness("regression", "", stream, Value::table({{"trained", stream}}));
  testing::OwnedSample batch;
  std::ranges::copy(std::array{1.F, 2.F, 3.F, 4.F}, batch.add<float>("targets", Meaning::data, {2, 2}).begin());
  std::ranges::copy(std::array{2.F, 9.F, 3.F, 4.F}, batch.add<float>("values", Meaning::data, {2, 2}).begin());
  EXPECT_EQ(Task(harness.ability<flowrun_task>(FLOWRUN_TASK)).badness(batch), Value::list({5.0, 0.0}));
}

}  // namespace
}  // namespace flowrun::test
