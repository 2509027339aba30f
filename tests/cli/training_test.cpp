// The shipped detector on generated shapes, at a small size.
#include <csignal>

#include "tests/support/process.hpp"

namespace flowrun::test {
namespace {

class Training : public CommandTest {
 protected:
  // 50 images in batches of 16: every fourth batch has 2, so that a third replica gets none.
  static Arguments command(const std::string& out, int steps) {
    return {"builtin:ssd_voc", "--json",
            "--out",           out,
            "--threads",       "1",
            "--set",           "size=64",
            "--set",           "train.voc_reader.split=val",
            "--set",           "val.voc_reader.split=val",
            "--set",           "run.steps=" + std::to_string(steps)};
  }

  std::vector<double> series(const std::string& run, const char* key) const {
    std::vector<double> values;
    for (const Value& line : metrics(run)) values.push_back(line[key].real());
    return values;
  }

  bool same_weights(const std::string& one, const std::string& other) const {
    const std::string file = "/checkpoints/last/model.safetensors";
    return read(one + file) == read(other + file);
  }
};

TEST_F(Training, LearnsToFindTheShapes) {
  const Value summary = flowrun(command("r", 300) + Arguments{"--set", "train.iou_crop.enabled=false", "--set",
                                                              "train.expand.enabled=false"})
                            .json();
  EXPECT_GT(summary["metrics"]["val"]["map50"].real(), 0.8);
  EXPECT_THAT(summary["metrics"]["val"]["ap50"].keys(), ::testing::ElementsAre("circle", "square", "triangle"));
}

TEST_F(Training, ReplicasFollowTheLossOfOne) {
  const Value alone = flowrun(command("1", 10)).json();
  const std::vector<double> expected = series("1", "loss");
  for (const std::string replicas : {"2", "3"}) {
    const Value summary = flowrun(command(replicas, 10) + Arguments{"--replicas", replicas}).json();
    const std::vector<double> losses = series(replicas, "loss");
    for (std::size_t i = 0; i < 10; ++i) {
      EXPECT_NEAR(losses.at(i) / expected.at(i), 1, 0.005) << replicas << " replicas, step " << i + 1;
    }
    EXPECT_NEAR(series(replicas, "gradient_norm")[0] / series("1", "gradient_norm")[0], 1, 1e-4);
    EXPECT_NEAR(summary["metrics"]["val"]["loss"].real() / alone["metrics"]["val"]["loss"].real(), 1, 0.005);
    EXPECT_GT(summary["gradient_bytes_per_step"].integer(), 2000000);
  }
}

TEST_F(Training, LocalBatchNormGivesThatUpAndSaysSo) {
  flowrun(command("sync", 1)).json();
  const Outcome local =
      flowrun(command("local", 1) + Arguments{"--replicas", "2", "--set", "train.trainer.batch_norm=local"});
  EXPECT_THAT(local.err, mentions("depends on the number of replicas"));
  EXPECT_GT(std::abs(series("local", "gradient_norm")[0] / series("sync", "gradient_norm")[0] - 1), 1e-4);
}

TEST_F(Training, CtrlCSavesAndTheSameCommandEndsWithTheWeightsOfAnUnbrokenRun) {
  const Arguments two{"--replicas", "2"};
  flowrun(command("unbroken", 80) + two).json();
  Process process(program() + command("r", 80) + two, folder.path());
  wait_for_steps("r", 3);
  process.signal(SIGINT);
  ASSERT_EQ(process.wait().status, 130);
  EXPECT_FALSE(same_weights("r", "unbroken"));
  flowrun(command("r", 80) + two).json();
  EXPECT_TRUE(same_weights("r", "unbroken"));
  EXPECT_EQ(read("r/metrics.jsonl"), read("unbroken/metrics.jsonl"));
}

TEST_F(Training, SgdsMomentumSurvivesAStop) {
  const Arguments sgd{"--set", "train.trainer.optimizer={type='sgd', momentum=0.9}"};
  flowrun(command("unbroken", 4) + sgd).json();
  flowrun(command("r", 4) + sgd + Arguments{"--stop-after", "2"}).json();
  flowrun(command("r", 4) + sgd).json();
  EXPECT_TRUE(same_weights("r", "unbroken"));
}

TEST_F(Training, ClippingTamesARateThatOtherwiseEndsInAClearError) {
  const Arguments wild{"--set", "train.trainer.optimizer={type='sgd', learning_rate=1e30}", "--set",
                       "train.trainer.batch_norm=frozen"};
  const Outcome diverged = flowrun(command("wild", 4) + wild);
  EXPECT_EQ(diverged.status, 1);
  EXPECT_THAT(diverged.err, mentions("at step 2", "not finite", "shapes_04", "learning_rate"));
  for (const std::string clip : {"clip_norm", "clip_value"}) {
    EXPECT_EQ(
        flowrun(command(clip, 4) + wild + Arguments{"--set", "train.trainer." + clip + "=1e-33"}).json()["status"],
        Value("done"));
  }
}

}  // namespace
}  // namespace flowrun::test
