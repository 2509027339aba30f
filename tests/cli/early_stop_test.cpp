// The trainer's validation loss is least at step 20, and there is an evaluation every 10 steps.
#include "tests/support/runs.hpp"

namespace flowrun::test {
namespace {

class EarlyStop : public Runs {
 protected:
  static Arguments patience(int evaluations) {
    return sets({"run.steps=100", "train.checkpointer.patience=" + std::to_string(evaluations)});
  }

  static Arguments stop_at(int step) {
    return sets({"train.counter={stage='step_counter', after='checkpointer', stop_at=" + std::to_string(step) + "}"});
  }

  void expect_done_at(int step, const Outcome& outcome, const std::string& out) const {
    const Value summary = outcome.json();
    EXPECT_EQ(summary["status"], Value("done")) << out;
    EXPECT_EQ(summary["step"], Value(step)) << out;
    EXPECT_EQ(step_of(out + "/checkpoints/last"), Value(step)) << out;
    EXPECT_EQ(metrics(out).size(), step) << out;
    EXPECT_TRUE(metrics(out).back().contains("val")) << out;
  }

  void expect_same(const std::string& one, const std::string& other) const {
    for (const char* file :
         {"/metrics.jsonl", "/checkpoints/last/model.safetensors", "/checkpoints/best/model.safetensors"}) {
      EXPECT_EQ(read(one + file), read(other + file)) << one << file;
    }
  }

  // Leaves a copy of `whole` as a kill would have, once that step was saved.
  std::string killed_after(int step) const {
    const std::string out = "killed" + std::to_string(step);
    fs::copy(folder / "whole", folder / out, fs::copy_options::recursive | fs::copy_options::copy_symlinks);
    fs::remove(folder / out / "summary.json");
    for (const fs::path& path : fs::directory_iterator(folder / "whole/checkpoints")) {
      const std::string name = path.filename().string();
      if (name.starts_with("step-") && std::stoi(name.substr(5)) > step) {
        fs::remove_all(folder / out / "checkpoints" / name);
      }
    }
    return out;
  }
};

TEST_F(EarlyStop, PatienceEndsTheRunAsDoneAndSaysWhy) {
  const Outcome first = run("r", patience(2));
  expect_done_at(40, first, "r");
  EXPECT_EQ(first.json()["best"]["step"], Value(20));
  const Outcome again = flowrun(Arguments{"g.toml", "--out", "r"} + patience(2));
  EXPECT_THAT(again.err, mentions("r is finished"));
  EXPECT_THAT(again.out, mentions("done after 40 of 100 steps", "val.loss has not improved in 2 evaluations"));
  EXPECT_TRUE(run("to_the_end", patience(8)).json()["early_stop"].is_null());
}

TEST_F(EarlyStop, OnlyMorePatienceOrAChangedRunGoesOn) {
  run("r", patience(2)).json();
  expect_done_at(40, run("r", patience(1)), "r");
  expect_done_at(40, run("r", patience(2) + Arguments{"--resume"}), "r");
  run("r", patience(4) + Arguments{"--stop-after", "45"}).json();
  expect_done_at(60, run("r", patience(4)), "r");
  run("whole", patience(4)).json();
  expect_same("r", "whole");
  expect_done_at(70, run("r", patience(4) + sets({"run.steps=200"}) + Arguments{"--resume"}), "r");
}

TEST_F(EarlyStop, AllReplicasAndProcessesEndTogether) {
  run("whole", patience(2)).json();
  const Arguments pending = patience(2) + sets({"train.tally.pending=true"});
  expect_done_at(40, flowrun_on(2, Arguments{"g.toml", "--json", "--out", "r", "--replicas", "4"} + pending), "r");
  expect_same("r", "whole");
  // They agree every 4 steps, so they evaluate at 12, 20, 32 and 40.
  const Arguments apart = sets({"run.replicas=2", "train.all_reduce.local_steps=4", "train.tally.pending=true"});
  expect_done_at(32, run("apart", patience(1) + apart), "apart");
  expect_done_at(16, run("asked", stop_at(13) + apart), "asked");
}

TEST_F(EarlyStop, AfterAKillItEndsAtTheSameStep) {
  const Arguments flags = patience(2) + sets({"train.checkpointer.keep=99"});
  run("whole", flags).json();
  for (const int step : {20, 30, 35, 40}) {
    const std::string out = killed_after(step);
    expect_done_at(40, run(out, flags), out);
    expect_same(out, "whole");
  }
  // The signal comes in the first of the last evaluation's 3 slices.
  EXPECT_EQ(run("r", flags + sets({"train.tally.signal=15", "train.tally.signalled_slice=10"})).status, 143);
  expect_done_at(40, run("r", flags), "r");
  expect_same("r", "whole");
}

TEST_F(EarlyStop, AReasonWithoutAnEvaluationWaitsOneStepForIt) {
  const Arguments flags =
      stop_at(14) + sets({"train.checkpointer.keep=99", "train.tally.pending=true", "run.replicas=2"});
  const Outcome whole = run("whole", flags);
  expect_done_at(15, whole, "whole");
  EXPECT_EQ(whole.json()["early_stop"]["reason"], Value("enough"));
  for (const int step : {14, 15}) {
    const std::string out = killed_after(step);
    expect_done_at(15, run(out, flags), out);
    expect_same(out, "whole");
  }
  expect_done_at(30, run("whole"), "whole");
}

TEST_F(EarlyStop, TheExtraEvaluationOfTheLastStepTakesNoPatience) {
  folder.write("g.toml", read("g.toml") + R"(
rare = [{ stage = "numbers", count = 2 }, { stage = "batcher", size = 2 }, { stage = "evaluator", every = "1000 steps" }])");
  expect_done_at(41, run("r", patience(2)), "r");
  expect_done_at(51, run("r", patience(3)), "r");
}

TEST_F(EarlyStop, PatienceNeedsAMetric) {
  const Outcome outcome = run("r", patience(2) + sets({"train.checkpointer.best=last"}));
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, mentions("needs a metric", "val.loss"));
}

}  // namespace
}  // namespace flowrun::test
