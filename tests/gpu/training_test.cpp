// Training on GPUs against training on the CPU, on generated data.
#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "tests/gpu/gpu_test.hpp"
#include "tests/support/branches.hpp"
#include "tests/support/translators.hpp"

namespace flowrun::test {
namespace {

class Training : public GpuTest {
 protected:
  Training() { folder.write("branches.toml", branches_graph); }

  // 50 images in batches of 16: every fourth batch has 2, so that a third replica gets none.
  static Arguments detector(int steps) {
    return Arguments{"builtin:ssd_voc", "--json", "--threads", "2"} +
           sets(
               {"size=64", "train.voc_reader.split=val", "val.voc_reader.split=val", formatted("run.steps={}", steps)});
  }

  void expect_parity(const Arguments& graph, int replicas, const std::vector<std::string>& changes = {}) const {
    Arguments command =
        Arguments{"parity"} + graph + plugins() + Arguments{"--steps",   "4",
                                                            "--against", "run.devices=" + platform().kind,
                                                            "--against", formatted("run.replicas={}", replicas)};
    for (const std::string& change : changes) command = command + Arguments{"--against", change};
    const Outcome outcome = flowrun(command);
    ASSERT_EQ(outcome.status, 0) << outcome.out << outcome.err;
    EXPECT_THAT(outcome.json()["first"].text(), ::testing::StartsWith("the CPU"));
    EXPECT_GT(outcome.json()["largest"]["gradient"]["compared"].integer(), 4);
  }

  std::string weights(const std::string& run, const std::string& checkpoint = "last") const {
    return read(formatted("{}/checkpoints/{}/model.safetensors", run, checkpoint));
  }

  static inline const Arguments exact = sets({"train.trainer.tf32=false", "train.trainer.deterministic=true"});
};

TEST_F(Training, OneGpuTakesTheCpusSteps) {
  expect_parity(detector(4) + exact, 1);
  expect_parity(detector(4) + exact +
                    sets({"train.trainer.optimizer={type='sgd', momentum=0.9}", "train.trainer.clip_norm=1",
                          "train.trainer.clip_value=0.01", "train.trainer.accumulate=2"}),
                1);
}

TEST_F(Training, Tf32AndBf16OnlyRound) {
  expect_parity(detector(4), 1);
  expect_parity(detector(1), 1, {"train.trainer.precision=bf16"});
}

TEST_F(Training, SeveralGpusTakeTheCpusSteps) {
  REQUIRE_GPUS(2);
  expect_parity(detector(4) + exact, std::min(gpus(), 3));
  expect_parity(detector(4) + exact + sets({"train.trainer.batch_norm=frozen"}), 2);
}

TEST_F(Training, BatchNormInGroupsTakesTheCpusSteps) {
  const Arguments groups = exact + sets({"train.trainer.batch_norm=groups", "train.trainer.batch_norm_group=4"});
  expect_parity(detector(3) + groups, std::min(gpus(), 3));
  // Its last batch is one group, so the other replicas get nothing.
  expect_parity(Arguments{"branches.toml", "--json"} + groups + sets({"train.numbers.count=27"}), std::min(gpus(), 3));
}

// Its replicas finish their buckets at different times, or never, and all must still exchange in one order.
TEST_F(Training, BucketsAndBatchNormShareOneOrderWhateverTheData) {
  REQUIRE_GPUS(2);
  // No part has a lone sample, whose deviation of 0 would magnify rounding.
  const Arguments graph = Arguments{"branches.toml", "--json"} + exact;
  expect_parity(graph + sets({"train.numbers.count=26"}), std::min(gpus(), 3));
  expect_parity(graph + sets({"train.numbers.count=30", "train.trainer.accumulate=2"}), 2);
}

// The last batch has 3 samples, so only one replica has a single value in each channel.
TEST_F(Training, LocalBatchNormOfASingleSampleExchangesNothing) {
  REQUIRE_GPUS(2);
  const Arguments graph =
      sets({"train.numbers.count=15", "train.trainer.batch_norm=local", "train.all_reduce.timeout=20 s"});
  flowrun(Arguments{"branches.toml", "--json", "--out", "r"} + graph + on_gpus(2)).json();
  EXPECT_EQ(metrics("r").size(), 6);
}

TEST_F(Training, TranslatorsWithDropoutAndRowsTakeTheCpusSteps) {
  const Arguments sampled = sets({"train.trainer.model.negatives=9", "train.trainer.model.label_smoothing=0"});
  expect_parity(translator("transformer", 4) + exact + Arguments{"--json"}, 1);
  expect_parity(translator("lstm", 4) + exact + sampled + Arguments{"--json"}, std::min(gpus(), 2));
}

TEST_F(Training, TranslatorsLearnThePhrasesInBf16) {
  for (const char* model : {"lstm", "transformer"}) {
    const Arguments settings = sets({"beam=2", "train.trainer.precision=bf16", "run.threads=1"});
    const Value summary = flowrun(quick_learner(model, 100) + settings + on_gpus() + Arguments{"--json"}).json();
    EXPECT_GT(summary["metrics"]["val"]["accuracy"].real(), 0.45) << model;
    EXPECT_GT(summary["metrics"]["val"]["bleu"].real(), 3) << model;
  }
}

TEST_F(Training, AMonitorAndAProfileSeeWhatTheDeviceDoes) {
  const Arguments graph =
      detector(4) + exact + sets({"train.monitor={stage='monitor', after='all_reduce', every='4 steps'}"});
  flowrun(graph + Arguments{"--out", "cpu", "--devices", "cpu"}).json();
  flowrun(graph + Arguments{"--out", "gpu"} + on_gpus(std::min(gpus(), 2))).json();
  const auto first_layer = [&](const std::string& run) {
    return from_json(read(run + "/monitor.jsonl"))["layers"].items().at(0);
  };
  for (const char* kind : {"weight", "gradient", "update"}) {
    EXPECT_NEAR(first_layer("gpu")[kind].real() / first_layer("cpu")[kind].real(), 1, 0.05) << kind;
  }
  EXPECT_EQ(from_json(read("gpu/samples.json"))["chains"]["train"].size(), 8);
  const Value profile = flowrun(Arguments{"profile", "--seconds", "1"} + detector(4) + on_gpus()).json();
  EXPECT_EQ(profile["prediction"].size(), 4);
  EXPECT_GT(profile["exchange"]["gradient_bytes"].integer(), 1'000'000);
}

TEST_F(Training, LearnsToFindTheShapesAndRecordsHow) {
  const Outcome outcome =
      flowrun(detector(300) + on_gpus() +
              sets({"train.iou_crop.enabled=false", "train.expand.enabled=false", "run.threads=1"}));
  const Value summary = outcome.json();
  EXPECT_GT(summary["metrics"]["val"]["map50"].real(), 0.8);
  EXPECT_EQ(summary["devices"].items().at(0)["id"], Value(platform().kind + ":0"));
  EXPECT_EQ(summary["numerics"]["tf32"], Value(true));
  EXPECT_THAT(outcome.err, mentions("on " + platform().kind + ":0", "unless deterministic = true"));
}

// With skip_non_finite, the host waits for each step before the next.
TEST_F(Training, RunningAheadOfTheDeviceChangesNoStepNorCheckpoint) {
  const Arguments graph =
      detector(20) + exact + on_gpus(std::min(gpus(), 2)) +
      sets({"train.checkpointer.every=3 steps", "train.checkpointer.keep=20", "val.evaluator.every=8 steps"});
  flowrun(graph + Arguments{"--out", "waits"} + sets({"train.trainer.skip_non_finite=1"})).json();
  flowrun(graph + Arguments{"--out", "ahead", "--stop-after", "10"}).json();
  flowrun(graph + Arguments{"--out", "ahead"}).json();
  EXPECT_EQ(read("ahead/metrics.jsonl"), read("waits/metrics.jsonl"));
  for (const char* checkpoint : {"step-000006", "step-000015", "last"}) {
    EXPECT_TRUE(weights("ahead", checkpoint) == weights("waits", checkpoint)) << checkpoint;
  }
}

TEST_F(Training, ARunMovesBetweenTheCpuAndAGpu) {
  const Arguments graph = detector(6) + exact;
  flowrun(graph + Arguments{"--out", "cpu", "--devices", "cpu"}).json();
  flowrun(graph + Arguments{"--out", "both", "--devices", "cpu", "--stop-after", "2"}).json();
  flowrun(graph + Arguments{"--out", "both", "--stop-after", "4"} + on_gpus()).json();
  flowrun(graph + Arguments{"--out", "both", "--devices", "cpu"}).json();
  EXPECT_NEAR(metrics("both").at(5)["loss"].real() / metrics("cpu").at(5)["loss"].real(), 1, 0.005);
}

TEST_F(Training, WhatIsNotFiniteIsNamedAtItsOwnStepAndNeverSaved) {
  for (const int replicas : {1, std::min(gpus(), 2)}) {
    const Arguments graph =
        Arguments{"branches.toml", "--out", "r"} + on_gpus(replicas) + sets({"train.checkpointer.every=1 step"});
    const Outcome output = flowrun(graph + sets({"train.trainer.model.bad_output=22"}));
    EXPECT_EQ(output.status, 1);
    EXPECT_THAT(
        output.err,
        mentions("at step 2: the loss is not finite, first in the output of the layer first, with 1 sample: 22\n"));
    EXPECT_EQ(metrics("r").size(), 1);
    EXPECT_EQ(from_json(read("r/checkpoints/last/state.json"))["attributes"]["report"]["step"], Value(1));
    fs::remove_all(folder / "r");
    EXPECT_THAT(flowrun(graph + sets({"train.trainer.model.bad_gradient=13", "train.trainer.clip_value=1"})).err,
                mentions("at step 2: the gradient is not finite, first in the gradient of norm.bias"));
    fs::remove_all(folder / "r");
  }
}

TEST_F(Training, RanksDivideTheGpusAndComputeWhatThreadsDo) {
  REQUIRE_GPUS(2);
  if (!fs::exists(mpirun())) GTEST_SKIP() << "it needs " << mpirun();
  const Arguments graph = detector(5) + exact + on_gpus(2) + sets({"run.threads=1"});
  flowrun(graph + Arguments{"--out", "threads"}).json();
  EXPECT_EQ(flowrun_on(2, graph + Arguments{"--out", "ranks"}).json()["devices"].size(), 1);
  EXPECT_NEAR(metrics("ranks").at(4)["loss"].real() / metrics("threads").at(4)["loss"].real(), 1, 1e-4);
}

TEST_F(Training, TheOtherWaysToExchangeStayCloseToTheCpus) {
  REQUIRE_GPUS(2);
  for (const std::string setting : {"all_reduce.wire=bf16", "all_reduce.local_steps=2", "trainer.batch_norm=local"}) {
    const Arguments graph = detector(5) + exact + sets({"train." + setting});
    const Value cpu = flowrun(graph + Arguments{"--fresh", "--devices", "cpu", "--replicas", "2"}).json();
    const Value gpu = flowrun(graph + Arguments{"--fresh"} + on_gpus(2)).json();
    EXPECT_NEAR(gpu["metrics"]["val"]["loss"].real() / cpu["metrics"]["val"]["loss"].real(), 1, 0.005) << setting;
  }
}

}  // namespace
}  // namespace flowrun::test
