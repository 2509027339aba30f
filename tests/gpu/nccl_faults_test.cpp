// Calls of the simulated NCCL that do not behave as blocking ones should.
#include <string>

#include "tests/gpu/gpu_test.hpp"
#include "tests/support/branches.hpp"

namespace flowrun::test {
namespace {

class BlockingCalls : public GpuTest {
 protected:
  BlockingCalls() { folder.write("branches.toml", branches_graph); }

  Outcome train(const std::string& out, const std::string& variable = "UNUSED=1") const {
    const Arguments graph = Arguments{"branches.toml", "--json", "--out", out} + on_gpus(2) +
                            sets({"run.steps=12", "train.checkpointer.every=1 step", "train.all_reduce.timeout=2 s"});
    return Process(Arguments{"/usr/bin/env", variable} + program() + graph, folder.path()).wait();
  }
};

// The simulation answers an abort during a call with a signal, which would not be status 1.
TEST_F(BlockingCalls, AnInitialisationThatHangsEndsTheProcess) {
  const Outcome outcome = train("r", "SIMULATED_NCCL_FAULT=join");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, mentions("has not started in 2 s", "`timeout`"));
}

TEST_F(BlockingCalls, AStartThatHangsEndsTheProcessAndTheRunResumes) {
  const Outcome outcome = train("r", "SIMULATED_NCCL_FAULT=start");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, mentions("has not started in 2 s", "the same command resumes"));
  EXPECT_GT(train("r").json()["resumed_at"].integer(), 0);
  train("unbroken").json();
  EXPECT_EQ(read("r/metrics.jsonl"), read("unbroken/metrics.jsonl"));
}

TEST_F(BlockingCalls, AnEnvironmentThatMakesThemReturnEarlyIsNamed) {
  const Outcome outcome = train("r", "NCCL_COMM_BLOCKING=0");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, mentions("unset NCCL_COMM_BLOCKING"));
}

}  // namespace
}  // namespace flowrun::test
