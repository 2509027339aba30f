// Which of three simulated GPUs a run takes.
#include <cuda_runtime_api.h>

#include <cstdlib>

#include "tests/gpu/gpu_test.hpp"

namespace flowrun::test {
namespace {

class Choice : public GpuTest {
 protected:
  Choice() {
    folder.write("choice.toml", R"(run.steps = 3
train = [
  { stage = "numbers", count = 200 },
  { stage = "batcher", size = 48 },
  { stage = "simulated_trainer", samples_per_second = 1e5 },
  { stage = "all_reduce" },
])");
  }

  // The simulation answers to `cuda` here. `variables` are added to the environment.
  Outcome run_with(const Arguments& variables, const Arguments& flags = {}) const {
    const std::string path = "run.plugin_path=['" + (build_folder() / "tests/simulation_for_auto").string() + "', '" +
                             platform().plugins.string() + "']";
    return Process(Arguments{"/usr/bin/env", "-u", "CUDA_VISIBLE_DEVICES"} + variables + program() +
                       Arguments{"choice.toml", "--fresh", "--json", "--set", path} + flags,
                   folder.path())
        .wait();
  }

  static std::string taken_by(const Outcome& outcome) {
    const Value summary = outcome.json();
    EXPECT_EQ(summary["replicas"].integer(), std::ssize(summary["devices"].items()));
    std::vector<std::string> ids;
    for (const Value& device : summary["devices"].items()) ids.push_back(device["id"].text());
    return join(ids, ",");
  }

  static void expect_refusal(const Outcome& outcome, const std::string& first, const std::string& second) {
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, mentions(first, second, "--devices cpu"));
  }
};

TEST_F(Choice, AutoTakesAsManyGpusAsTheBatchFillsAndSaysSo) {
  const Outcome small = run_with({}, sets({"train.batcher.size=16"}));
  EXPECT_EQ(taken_by(small), "cuda:0");
  EXPECT_THAT(small.err, mentions("auto takes 1 of 3 GPUs", "16 samples", "--replicas", "--devices cuda"));
  EXPECT_EQ(taken_by(run_with({}, sets({"train.batcher.size=32"}))), "cuda:0,cuda:1");
  const Outcome large = run_with({});
  EXPECT_EQ(taken_by(large), "cuda:0,cuda:1,cuda:2");
  EXPECT_THAT(large.err, ::testing::Not(mentions("auto takes")));
}

TEST_F(Choice, ReplicasOrDevicesOverrideThat) {
  const Arguments small = sets({"train.batcher.size=6"});
  EXPECT_EQ(taken_by(run_with({}, small + Arguments{"--replicas", "2"})), "cuda:0,cuda:1");
  EXPECT_EQ(taken_by(run_with({}, small + Arguments{"--devices", "cuda"})), "cuda:0,cuda:1,cuda:2");
}

TEST_F(Choice, AnUnusableGpuLeavesTheOthersTheirNumbers) {
  for (const char* wanted : {"auto", "cuda"}) {
    const Outcome outcome = run_with({"SIMULATED_CAPABILITY_1=52"}, {"--devices", wanted});
    EXPECT_EQ(taken_by(outcome), "cuda:0,cuda:2");
    EXPECT_THAT(outcome.err, mentions("warning: cuda:1 [simulated GPU] cannot be used", "5.2"));
    EXPECT_THAT(outcome.json()["unusable_devices"].texts(), ::testing::ElementsAre(mentions("cuda:1", "5.2")));
  }
  EXPECT_EQ(taken_by(run_with({"SIMULATED_CAPABILITY_0=0"})), "cuda:1,cuda:2");
}

TEST_F(Choice, AnUnusableGpuThatIsNamedIsRefused) {
  expect_refusal(run_with({"SIMULATED_CAPABILITY_1=37"}, {"--devices", "cuda:0,cuda:1"}), "cuda:1", "3.7");
  expect_refusal(run_with({"SIMULATED_CAPABILITY_1=37", "CUDA_VISIBLE_DEVICES=0,1,2"}), "CUDA_VISIBLE_DEVICES", "3.7");
  const Outcome others = run_with({"SIMULATED_CAPABILITY_1=37"}, {"--devices", "cuda:2"});
  EXPECT_EQ(taken_by(others), "cuda:2");
  EXPECT_THAT(others.err, ::testing::Not(mentions("cannot be used")));
}

TEST_F(Choice, VoltaAndDriver535NeedTheCuda12Build) {
  const Arguments first{"--devices", "cuda:0"};
  for (const char* variable : {"SIMULATED_CAPABILITY_0=70", "SIMULATED_DRIVER=12020"}) {
    if (CUDART_VERSION / 1000 == 12) {
      EXPECT_EQ(taken_by(run_with({variable}, first)), "cuda:0");
    } else {
      expect_refusal(run_with({variable, "CUDA_VISIBLE_DEVICES=none"}, first), "FLOWRUN_CUDA=12", "CUDA 1");
    }
  }
  expect_refusal(run_with({"SIMULATED_DRIVER=11040", "CUDA_VISIBLE_DEVICES=none"}, first), "CUDA 11.4", "525");
}

TEST_F(Choice, TheCapabilityIsTheLowestOfTheGpusThatAreTaken) {
  ::setenv("SIMULATED_CAPABILITY_2", "75", 1);
  const runtime::Devices three(platform().kind, std::nullopt, catalog, runtime::Placement{});
  const runtime::Devices two(platform().kind, 2, catalog, runtime::Placement{});
  ::unsetenv("SIMULATED_CAPABILITY_2");
  EXPECT_EQ(three.capability(), 7.5);
  EXPECT_EQ(two.capability(), 8.0);
}

// A process shares a table with its offer, and then a list with its capabilities.
TEST_F(Choice, TheCapabilityOfAnotherProcessCountsToo) {
  runtime::Placement placement;
  placement.share = [](const Value& own) {
    return std::vector<Value>{own, own.type() == Value::Type::table ? own : Value::list(std::vector{6.1})};
  };
  EXPECT_EQ(runtime::Devices(platform().kind, std::nullopt, catalog, placement).capability(), 6.1);
}

}  // namespace
}  // namespace flowrun::test
