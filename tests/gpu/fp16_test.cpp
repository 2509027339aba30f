// Loss scaling, on generated data.
#include "formats/json.hpp"
#include "tests/gpu/gpu_test.hpp"
#include "tests/support/branches.hpp"
#include "tests/support/translators.hpp"

namespace flowrun::test {
namespace {

class Fp16 : public GpuTest {
 protected:
  Fp16() { folder.write("branches.toml", branches_graph); }

  // Its first steps overflow.
  static Arguments overflowing() {
    return Arguments{"branches.toml", "--json"} +
           sets({"run.steps=14", "train.trainer.precision=fp16", "train.trainer.deterministic=true",
                 "train.trainer.optimizer={type='adam', learning_rate=0.01}", "train.checkpointer.every=1 step",
                 "train.checkpointer.keep=20", "train.trainer.model.gain=10"});
  }
};

TEST_F(Fp16, AnOverflowSkipsItsStepAndHalvesTheScale) {
  flowrun(overflowing() + on_gpus() + Arguments{"--out", "r"}).json();
  const std::vector<Value> lines = metrics("r");
  EXPECT_EQ(lines.at(0)["loss_scale"].real(), 65536 / 16);
  EXPECT_EQ(lines.at(0)["skipped"], Value(true));
  EXPECT_TRUE(lines.at(0)["loss"].is_number());
  for (std::size_t i = 1; i < lines.size(); ++i) {
    EXPECT_EQ(lines[i - 1]["loss_scale"].real() / lines[i]["loss_scale"].real(),
              lines[i - 1]["skipped"].flag() ? 2 : 1);
  }
  EXPECT_GE(std::ranges::count_if(lines, [](const Value& line) { return line["gradient_norm"].is_number(); }), 5);
}

TEST_F(Fp16, TheEndOfARunSaysHowManyStepsOverflowed) {
  Arguments graph = overflowing() + on_gpus() + Arguments{"--out", "r"};
  std::erase(graph, "--json");
  const Outcome outcome = flowrun(graph);
  const std::int64_t skipped =
      std::ranges::count_if(metrics("r"), [](const Value& line) { return line["skipped"].flag(); });
  EXPECT_GT(skipped, 0);
  EXPECT_EQ(from_json(read("r/summary.json"))["overflowed_steps"].integer(), skipped);
  EXPECT_THAT(outcome.out, mentions("skipped " + std::to_string(skipped) + " of 14 steps", "fp16"));
}

// With skip_non_finite, the host knows of an overflow before it calls the optimizer.
TEST_F(Fp16, TheScaleAndAdamsCountSurviveARestartFromAnyStep) {
  const Arguments graph = overflowing() + on_gpus(std::min(gpus(), 2)) + sets({"train.trainer.ema=0.9"});
  flowrun(graph + Arguments{"--out", "waits"} + sets({"train.trainer.skip_non_finite=1"})).json();
  flowrun(graph + Arguments{"--out", "ahead", "--stop-after", "2"}).json();
  flowrun(graph + Arguments{"--out", "ahead"}).json();
  EXPECT_EQ(read("ahead/metrics.jsonl"), read("waits/metrics.jsonl"));
  for (const std::string checkpoint : {"step-000001", "step-000003", "step-000009", "last"}) {
    const auto saved = [&](const std::string& run, const std::string& file) {
      return read(run + "/checkpoints/" + checkpoint + "/" + file);
    };
    for (const char* file : {"model.safetensors", "raw.safetensors", "optimizer.safetensors"}) {
      EXPECT_TRUE(saved("ahead", file) == saved("waits", file)) << checkpoint << " " << file;
    }
    const auto scale = [&](const std::string& run) {
      return from_json(saved(run, "state.json"))["attributes"]["loss_scale"].real();
    };
    EXPECT_EQ(scale("ahead"), scale("waits")) << checkpoint;
  }
}

TEST_F(Fp16, ALossThatIsNotFiniteStillStopsTheRun) {
  const Outcome outcome = flowrun(overflowing() + on_gpus() + sets({"train.trainer.model.bad_output=22"}));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, mentions("at step 2: the loss is not finite", "65,504"));
}

TEST_F(Fp16, GradientsDifferFromFloat32OnlyByRounding) {
  for (const Arguments& graph : {Arguments{"builtin:ssd_voc"} + sets({"size=64"}), translator("transformer", 2)}) {
    const Outcome outcome =
        flowrun(Arguments{"parity", "--json", "--steps", "2", "--against", "train.trainer.precision=fp16", "--against",
                          "run.devices=" + platform().kind, "--against", "run.replicas=1"} +
                graph + plugins());
    EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  }
}

}  // namespace
}  // namespace flowrun::test
