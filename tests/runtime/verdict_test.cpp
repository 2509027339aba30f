#include "runtime/train/diagnosis/verdict.hpp"

#include "tests/support/files.hpp"

namespace flowrun::runtime {
namespace {

// Ten seconds of one replica, which computes for the rest of them, on four cores in each process.
Setback setback_of(std::initializer_list<std::pair<Activity, double>> spent, double data_seconds, int processes = 1) {
  ActivityTimes times{};
  times.at(std::size_t(Activity::computing)) = 10;
  for (const auto& [activity, seconds] : spent) {
    times.at(std::size_t(activity)) = seconds;
    times.at(std::size_t(Activity::computing)) -= seconds;
  }
  return main_setback({.seconds = 10, .nodes = {{.busy = data_seconds}}, .replicas = {times}},
                      {.processes = processes, .cores = 4});
}

TEST(Setbacks, TheLargestThatIsWorthAttentionIsNamed) {
  EXPECT_EQ(setback_of({{Activity::waiting, 0.9}, {Activity::exchange, 2.4}}, 1).activity, Activity::computing);
  EXPECT_EQ(setback_of({{Activity::waiting, 1.1}, {Activity::evaluation, 3}}, 1).activity, Activity::evaluation);
  const Setback starved = setback_of({{Activity::waiting, 1.1}, {Activity::exchange, 2.4}}, 1);
  EXPECT_EQ(starved.activity, Activity::waiting);
  EXPECT_NEAR(starved.share, 0.11, 1e-9);
  EXPECT_TRUE(starved.lies_with_data);
}

TEST(Setbacks, ALateExchangeLiesWithADataPathThatTakesMostCores) {
  EXPECT_FALSE(setback_of({{Activity::exchange, 4}}, 27).lies_with_data);
  EXPECT_TRUE(setback_of({{Activity::exchange, 4}}, 29).lies_with_data);
  EXPECT_FALSE(setback_of({{Activity::exchange, 4}}, 29, 2).lies_with_data);
  EXPECT_FALSE(setback_of({{Activity::checkpoints, 4}}, 39).lies_with_data);
}

TEST(Stragglers, TheBatchThatIsAdvisedGivesEachReplicaWholeGroups) {
  EXPECT_THAT(straggler_advice(3, 32), test::mentions("a multiple of 96 ", "3 replicas", "group of 32"));
  EXPECT_THAT(straggler_advice(3, 1), test::mentions("a multiple of the replicas"));
}

}  // namespace
}  // namespace flowrun::runtime
