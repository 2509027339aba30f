#include "formats/formatted.hpp"
#include "tests/support/branches.hpp"
#include "tests/support/process.hpp"
#include "tests/support/tensors.hpp"

namespace flowrun::test {
namespace {

class Ema : public CommandTest {
 protected:
  Ema() {
    folder.write("g.toml", std::string(branches_graph) + R"(
val = [{ stage = "numbers", count = 24 }, { stage = "batcher", size = 16 }, { stage = "evaluator" }])");
  }

  Value train(const std::string& out, const Arguments& flags) const {
    return flowrun(Arguments{"g.toml", "--json", "--threads", "1", "--out", out} + flags).json();
  }

  bool is_same(const std::string& one, const std::string& other) const {
    return read(one + ".safetensors") == read(other + ".safetensors");
  }

  const Arguments averaged = sets({"train.trainer.ema=0.33"});
};

// The steps 2 and 5 are skipped.
TEST_F(Ema, EachSoundStepMovesTheAverageTowardsTheWeights) {
  train("r", averaged + sets({"train.checkpointer.keep_every=1 step", "train.trainer.freeze=rare",
                              "train.trainer.model.bad_output=22", "train.trainer.skip_non_finite=1"}));
  const auto file = [&](int step, const char* group) {
    return folder / formatted("r/checkpoints/step-{:06}/{}.safetensors", step, group);
  };
  for (const auto& [step, decay] : {std::pair{2, 1.0}, {3, 3.0 / 12}, {4, 4.0 / 13}, {5, 1.0}, {6, 0.33}}) {
    for (const char* name : {"first.weight", "norm.running_var"}) {
      const std::vector<float> raw = stored_values(file(step, "raw"), name);
      std::vector<float> expected = stored_values(file(step - 1, "model"), name);
      for (std::size_t i = 0; i < raw.size(); ++i) expected[i] = float(decay * expected[i] + (1 - decay) * raw[i]);
      EXPECT_NE(expected, raw);
      EXPECT_THAT(stored_values(file(step, "model"), name), ::testing::Pointwise(::testing::FloatNear(1e-6F), expected))
          << name << step;
    }
  }
  EXPECT_EQ(stored_values(file(6, "model"), "rare.weight"), stored_values(file(1, "model"), "rare.weight"));
  EXPECT_THROW(stored_values(file(6, "raw"), "rare.weight"), Error);
  EXPECT_THAT(stored_values<std::int64_t>(file(6, "model"), "norm.num_batches_tracked"), ::testing::ElementsAre(4));
}

TEST_F(Ema, ItChangesNoTrainingAndSurvivesARestartThatMaySwitchIt) {
  train("whole", averaged);
  train("again", averaged + Arguments{"--stop-after", "4"});
  fs::copy(folder / "again", folder / "switched", fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  train("again", averaged);
  EXPECT_TRUE(is_same("again/checkpoints/last/model", "whole/checkpoints/last/model"));
  train("switched", {"--resume", "--stop-after", "5"});
  EXPECT_FALSE(fs::exists(folder / "switched/checkpoints/last/raw.safetensors"));
  train("switched", averaged + Arguments{"--resume"});
  EXPECT_TRUE(is_same("switched/checkpoints/last/raw", "whole/checkpoints/last/raw"));
  EXPECT_FALSE(is_same("switched/checkpoints/last/model", "whole/checkpoints/last/model"));
}

// `eval` has only the first replica's average.
TEST_F(Ema, AllReplicasEvaluateWithTheAverageThatIsSaved) {
  for (const std::string apart : {"trainer.batch_norm=local", "all_reduce.local_steps=4"}) {
    const std::string out = apart.substr(0, 3);
    const double loss =
        train(out, averaged + sets({"run.replicas=2", "train." + apart}))["metrics"]["val"]["loss"].real();
    const Value later = flowrun({"eval", out, "--json", "--checkpoint", "last"}).json();
    EXPECT_NEAR(later["metrics"]["val"]["loss"].real(), loss, 1e-6 * loss) << apart;
  }
}

TEST_F(Ema, ParityComparesTheTrainedWeights) {
  const Arguments command{"parity", "g.toml", "--json", "--steps", "3", "--against", "train.trainer.ema=0.01"};
  EXPECT_EQ(flowrun(command + averaged).json()["largest"]["update"]["difference"], Value(0.0));
}

}  // namespace
}  // namespace flowrun::test
