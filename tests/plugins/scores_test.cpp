#include "plugins/output/scores.hpp"

#include <flowrun/testing.hpp>

#include "tests/support/files.hpp"

namespace flowrun::test {
namespace {

double error_of(const Shape& targets, const Shape& values) {
  const Value field = Value::table({{"names", Value::list({"y"})}});
  const Value stream = Value::table({{"task", "regression"}, {"fields", Value::table({{"targets", field}})}});
  testing::OwnedSample batch;
  std::ranges::copy(std::array{1.F, 5.F}, batch.add<float>("targets", Meaning::data, targets).begin());
  std::ranges::copy(std::array{2.F, 4.F}, batch.add<float>("values", Meaning::data, values).begin());
  const std::unique_ptr<output::Scores> scores = output::Scores::for_stream(stream, {});
  scores->add(batch);
  return scores->metrics()["rmse"].real();
}

// Broadcast, each would meet both, for an error of the root of 5.
TEST(RegressionScores, AVectorAndAColumnAreMatchedRowByRow) {
  EXPECT_EQ(error_of({2}, {2, 1}), 1);
  EXPECT_EQ(error_of({2, 1}, {2}), 1);
  EXPECT_THAT(message_of([] { error_of({2, 1}, {1, 2}); }), mentions("[1, 2]", "[samples, 1]"));
}

}  // namespace
}  // namespace flowrun::test
