// Runs on hosts that a mock nvidia-smi describes, and whose GPUs CUDA does not find.
#include "runtime/device/host_gpus.hpp"
#include "tests/support/process.hpp"

namespace flowrun::test {
namespace {

class Hosts : public CommandTest {
 protected:
  void SetUp() override {
    if (has_cuda() && (fs::exists("/dev/nvidiactl") || fs::exists("/dev/dxg"))) {
      GTEST_SKIP() << "CUDA would find this host's real GPUs";
    }
    folder.write("g.toml",
                 "run.steps = 2\ntrain = [{stage = 'numbers'}, {stage = 'batcher', size = 2}, {stage = 'tally'}]");
  }

  static bool has_cuda() { return fs::exists(build_folder() / "lib/flowrun/plugins/cuda.so"); }

  // `visible` is CUDA_VISIBLE_DEVICES, or null to unset it.
  Outcome run_on(const std::string& gpus, const std::string& driver, const char* visible = nullptr,
                 const Arguments& flags = {}, const Arguments& words = {"g.toml", "--fresh"}) const {
    Arguments command{
        "/usr/bin/env",         "-u",
        "CUDA_VISIBLE_DEVICES", "PATH=" + (project_folder() / "tests/hosts/mock").string() + ":/usr/bin:/bin",
        "MOCK_GPUS=" + gpus,    "MOCK_DRIVER=" + driver};
    if (visible != nullptr) command.push_back(std::string("CUDA_VISIBLE_DEVICES=") + visible);
    return Process(command + program() + words + flags, folder.path()).wait();
  }
};

TEST_F(Hosts, AnUnusableGpuIsNamedAtTheStartAndAtTheEnd) {
  const Outcome outcome = run_on("K80 K80", "470.256.02");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, mentions("the CPU (auto: no GPU is usable)", "warning: 2 GPUs [Tesla K80]", "Pascal"));
  EXPECT_THAT(outcome.out, mentions("2 GPUs [Tesla K80] cannot be used", "no build or driver"));
}

TEST_F(Hosts, TheSummaryBlamesADriverThatIsTooOld) {
  EXPECT_THAT(run_on("1080Ti", "470.256.02", nullptr, {"--json"}).json()["unusable_devices"].texts(),
              ::testing::ElementsAre(mentions("GTX 1080 Ti", "470.256.02", "upgrade the driver")));
}

TEST_F(Hosts, ABuildForTheCpuBlamesItself) {
  if (has_cuda()) GTEST_SKIP() << "this build has CUDA";
  EXPECT_THAT(run_on("A100", "535.104.05").out, mentions("A100", "this build has no CUDA", "FLOWRUN_CUDA=1"));
}

TEST_F(Hosts, ACudaBuildNamesTheDriversMissingLibrary) {
  if (!has_cuda() || runtime::finds_driver_library()) GTEST_SKIP() << "it needs a CUDA build, and no libcuda";
  const Outcome outcome = run_on("A100", "535.104.05");
  EXPECT_THAT(outcome.out, mentions("A100", "535.104.05", "libcuda.so.1"));
  EXPECT_THAT(outcome.out, ::testing::Not(mentions("no NVIDIA driver")));
}

TEST_F(Hosts, OnlyTheVisibleGpusAreBlamed) {
  const Outcome outcome = run_on("H100 K80 V100", "580.95.05", "0");
  EXPECT_THAT(outcome.err, mentions("H100"));
  for (const char* hidden : {"K80", "V100"}) EXPECT_THAT(outcome.err, ::testing::Not(mentions(hidden)));
}

TEST_F(Hosts, AskingForAnUnusableGpuIsRefused) {
  for (const Outcome& outcome :
       {run_on("K80 K80", "470.256.02", "1"), run_on("K80", "470.256.02", nullptr, {"--devices", "cuda"})}) {
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, mentions("Tesla K80", "older than Pascal", "--devices cpu"));
  }
}

TEST_F(Hosts, CommandsThatDoNotTrainWorkBesideAnUnusableGpu) {
  for (const Arguments& command : {Arguments{"check"}, {"draw"}, {"dump", "--out", "batches"}}) {
    const Outcome outcome = run_on("K80", "470.256.02", "0", {}, command + Arguments{"g.toml"});
    EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  }
}

TEST_F(Hosts, AskingForNoGpuIsNotWarnedOf) {
  for (const Outcome& outcome : {run_on("K80", "470.256.02", "0", {"--devices", "cpu"}),
                                 run_on("K80", "470.256.02", "none"), run_on("K80", "470.256.02", "1")}) {
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.out + outcome.err, ::testing::Not(mentions("K80")));
  }
}

}  // namespace
}  // namespace flowrun::test
