// What only a simulation can bring about.
#include <opencv2/core.hpp>

#include "tests/gpu/gpu_test.hpp"
#include "tests/support/branches.hpp"
#include "tests/support/tensors.hpp"

namespace flowrun::test {
namespace {

class Faults : public GpuTest {
 protected:
  void expect_sound_run_after(const std::string& fault, const std::string& message) const {
    folder.write("branches.toml", branches_graph);
    const Arguments graph = Arguments{"branches.toml", "--json"} + on_gpus(2) +
                            sets({"run.steps=12", "train.checkpointer.every=1 step", "train.all_reduce.timeout=2 s"});
    const Outcome failed = Process(Arguments{"/usr/bin/env", "SIMULATED_NCCL_FAULT=" + fault} + program() + graph +
                                       Arguments{"--out", "r"},
                                   folder.path())
                               .wait();
    EXPECT_EQ(failed.status, 1);
    EXPECT_THAT(failed.err, mentions(message, "the same command resumes"));
    EXPECT_GT(flowrun(graph + Arguments{"--out", "r"}).json()["resumed_at"].integer(), 0);
    flowrun(graph + Arguments{"--out", "unbroken"}).json();
    EXPECT_EQ(read("r/metrics.jsonl"), read("unbroken/metrics.jsonl"));
  }
};

TEST_F(Faults, AnExchangeThatHangsIsAbortedAndItsStepIsNotSaved) {
  expect_sound_run_after("hang", "has not ended in 2 s");
}
TEST_F(Faults, AnAsynchronousErrorOfNcclEndsTheRun) { expect_sound_run_after("error", "NCCL fails with"); }

TEST_F(Faults, AFileThatNvjpegPassesOverIsDecodedByTheCpu) {
  const auto dump = [&](const std::string& out, const std::string& variable) {
    const Arguments command{"dump", "builtin:bench_ssd300", "--json", "--out", out, "--set", "run.images=jpeg"};
    Process(Arguments{"/usr/bin/env", variable} + program() + command + on_gpus(1), folder.path()).wait().json();
    return cv::Mat(stored_values(folder / out / "batch-000000.safetensors", "image"), true);
  };
  const cv::Mat sound = dump("sound", "UNUSED=1");
  EXPECT_LT(cv::norm(dump("skipped", "SIMULATED_NVJPEG_SKIPS=1"), sound, cv::NORM_L1) / double(sound.total()), 1e-3);
}

TEST_F(Faults, DevicesThatAreNotThereAreRefused) {
  const auto refusal = [&](const Arguments& flags) {
    const Outcome outcome = flowrun(Arguments{"draw", "builtin:ssd_voc"} + plugins() + flags);
    EXPECT_EQ(outcome.status, 2);
    return outcome.err;
  };
  EXPECT_THAT(refusal({"--devices", "simulated_gpu:0,simulated_gpu:3"}), mentions("simulated_gpu:3", "only 3"));
  EXPECT_THAT(refusal({"--devices", "simulated_gpu", "--replicas", "4"}), mentions("4 replicas need a GPU each"));
}

TEST_F(Faults, AListTakesThoseDevicesInItsOrder) {
  const Value result = flowrun(Arguments{"bench", "builtin:ssd_voc", "--trainer", "--json", "--seconds", "0.01",
                                         "--devices", "simulated_gpu:2,simulated_gpu:0"} +
                               plugins() + sets({"size=32", "train.voc_reader.split=val"}))
                           .json();
  ASSERT_EQ(result["devices"].size(), 2);
  EXPECT_EQ(result["devices"].items()[0]["id"], Value("simulated_gpu:2"));
}

}  // namespace
}  // namespace flowrun::test
