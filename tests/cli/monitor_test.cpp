#include "formats/step_log.hpp"
#include "tests/support/exchange.hpp"
#include "tests/support/tensors.hpp"

namespace flowrun::test {
namespace {

class Monitor : public Exchange {
 protected:
  std::vector<Value> looks() const {
    std::vector<Value> lines;
    StepLogReader(folder / out / "monitor.jsonl").read_on([&](const Value& line) { lines.push_back(line); });
    return lines;
  }

  const Arguments graph =
      Arguments{"branches.toml"} + sets({"train.monitor={stage='monitor', after='all_reduce', every='2 steps'}"});
};

// With plain SGD, a step is its gradient times the rate.
TEST_F(Monitor, ItsNormsAreThoseOfTheCheckpointsAndItChangesNoWeight) {
  const Arguments plain =
      sets({"train.trainer.optimizer.momentum=0", "train.checkpointer.every=1 step", "train.checkpointer.keep=9"});
  train({1, 2}, Arguments{"branches.toml"} + plain).json();
  const std::vector<float> unwatched = weights();
  train({1, 2}, graph + plain).json();
  EXPECT_TRUE(weights() == unwatched);
  EXPECT_FALSE(metrics(out).at(3).contains("layers"));
  double weight = 0;
  double update = 0;
  for (const char* name : {"norm.weight", "norm.bias"}) {
    const std::vector<float> before = stored_values(folder / out / "checkpoints/step-000003/model.safetensors", name);
    const std::vector<float> after = stored_values(folder / out / "checkpoints/step-000004/model.safetensors", name);
    for (std::size_t i = 0; i < before.size(); ++i) {
      weight = std::hypot(weight, before[i]);
      update = std::hypot(update, after[i] - before[i]);
    }
  }
  ASSERT_EQ(looks().size(), 3);
  const Value norms = looks()[1]["layers"]["norm"];
  EXPECT_NEAR(norms["weight"].real() / weight, 1, 1e-5);
  EXPECT_NEAR(norms["update"].real() / update, 1, 1e-5);
  EXPECT_NEAR(norms["gradient"].real() * 0.01 / update, 1, 1e-3);
}

TEST_F(Monitor, ItWarnsAtOnceOfALayerThatIsNeverUsedAndOfWeightsThatStandStill) {
  const Outcome outcome = train({}, graph + sets({"run.steps=12", "train.trainer.optimizer.learning_rate=1e-12"}));
  EXPECT_THAT(outcome.err, mentions("warning: train.monitor: at step 6", "no gradient has reached", "no layer moves"));
  EXPECT_EQ(outcome.json()["findings"].size(), 2);
}

TEST_F(Monitor, AResumedRunHasEachLookOnce) {
  train({}, graph + Arguments{"--stop-after", "3"}).json();
  folder.write(out + "/monitor.jsonl", read(out + "/monitor.jsonl") + "{\"step\":4,\"layers\":{}}\n{\"st");
  flowrun(graph + Arguments{"--out", out, "--json"}).json();
  ASSERT_EQ(looks().size(), 3);
  EXPECT_GT(looks()[1]["layers"].size(), 0);
}

TEST_F(Monitor, ProfileTimesTheExchangeOfARealModel) {
  const Value result = flowrun({"profile", "branches.toml", "--threads", "2", "--seconds", "1", "--json"}).json();
  EXPECT_EQ(result["exchange"]["gradient_bytes"], train({1, 2}, {"branches.toml"}).json()["gradient_bytes_per_step"]);
  EXPECT_EQ(result["exchange"]["replicas"], Value(2));
}

}  // namespace
}  // namespace flowrun::test
