#include <cmath>
#include <flowrun/task.hpp>
#include <flowrun/testing.hpp>

#include "formats/json.hpp"
#include "tests/support/files.hpp"

namespace flowrun::test {
namespace {

class Multilabel : public ::testing::Test {
 protected:
  // No sample has the class c, and the last has none. The second and third tie for b.
  Multilabel() {
    std::ranges::copy(std::array{0, 1, 1, -1, 0, -1, -1, -1},
                      batch.add<std::int64_t>("labels", Meaning::labels, {4, 2}).begin());
    std::ranges::copy(std::array{30.F, 2.F, -1.F, 25.F, -1.F, -1.F, 20.F, -1.F, 1.F, -3.F, -2.F, -1.F},
                      batch.add<float>("logits", Meaning::data, {4, 3}).begin());
  }

  Value stream = Value::table({{"classes", Value::list({"a", "b", "c"})}});
  testing::Harness harness{"multilabel", "", stream, Value::table({{"trained", stream}})};
  Task task{harness.ability<flowrun_task>(FLOWRUN_TASK)};
  testing::OwnedSample batch;
};

TEST_F(Multilabel, ScoresAreThoseCountedByHandInEachPass) {
  for (int pass = 0; pass < 2; ++pass) {
    task.add(batch);
    const Value scores = task.finish();
    EXPECT_THAT(scores["ap_by_class"].keys(), ::testing::ElementsAre("a", "b"));
    EXPECT_DOUBLE_EQ(scores["ap_by_class"]["a"].real(), (1 + 2.0 / 3) / 2);
    EXPECT_DOUBLE_EQ(scores["ap_by_class"]["b"].real(), (1 + 2.0 / 3) / 2);
    EXPECT_DOUBLE_EQ(scores["map"].real(), 5.0 / 6);
    EXPECT_DOUBLE_EQ(scores["f1"].real(), 2.0 * 3 / (4 + 5));
    EXPECT_DOUBLE_EQ(scores["f1_macro"].real(), (4.0 / 5 + 2.0 / 3) / 2);
  }
}

TEST_F(Multilabel, ItPredictsAndShowsTheClassesThatReachOneHalf) {
  const Value found = task.predict(batch, 2)["classes"];
  ASSERT_EQ(found.size(), 2);
  EXPECT_EQ(found.items()[1]["class"].text(), "c");
  EXPECT_NEAR(found.items()[1]["score"].real(), 0.7310586, 1e-6);
  EXPECT_EQ(to_json(task.show(batch, 2)), R"({"truth":"a","prediction":"a, c"})");
  EXPECT_EQ(task.show(batch, 3)["truth"].text(), "(none)");
  EXPECT_NEAR(task.badness(batch).items()[1].real(), 25 + std::log(1 + std::exp(1)) + std::log(1 + std::exp(-1)), 1e-6);
  task.add(batch);
  EXPECT_THAT(from_value<Charts>(task.charts()).plots.at(0).curves.at(2).at, ::testing::ElementsAre(0.8808, 0.2689));
}

}  // namespace
}  // namespace flowrun::test
