#include "formats/json.hpp"
#include "tests/support/branches.hpp"
#include "tests/support/process.hpp"

namespace flowrun::test {
namespace {

class Parity : public CommandTest {
 protected:
  Parity() { folder.write("branches.toml", branches_graph); }

  static Arguments detector() { return Arguments{"builtin:ssd_voc"} + sets({"size=64", "train.voc_reader.split=val"}); }

  Value first_difference(const Arguments& graph, const std::string& change) const {
    const Outcome outcome = flowrun(Arguments{"parity", "--json", "--against", change} + graph);
    EXPECT_EQ(outcome.status, 1) << outcome.err;
    return from_json(outcome.out)["first_difference"];
  }

  static auto is_in(const char* kind, const char* name) {
    return ::testing::ResultOf([](const Value& found) { return found["kind"].text() + " " + found["name"].text(); },
                               std::string(kind) + " " + name);
  }
};

TEST_F(Parity, ItComparesTheBatchesAfterTheStagesOnThem) {
  const Arguments graph =
      Arguments{"branches.toml"} + sets({"train.batch_probe={stage='batch_probe', after='batcher'}"});
  EXPECT_THAT(first_difference(graph, "train.batch_probe.plus=1"), is_in("data", "index"));
}

// The fourth batch has 2 samples, so a third replica gets none.
TEST_F(Parity, OneReplicaAgreesWithSeveral) {
  for (const char* change : {"run.replicas=2", "run.replicas=3"}) {
    const Value result =
        flowrun(Arguments{"parity", "--json", "--steps", "4", "--against", change} + detector()).json();
    EXPECT_EQ(result["same"], Value(true));
    EXPECT_EQ(result["largest"]["data"]["difference"], Value(0.0));
    // 8 convolutions, each with a BatchNorm, and 3 heads.
    EXPECT_EQ(result["largest"]["layer"]["compared"], Value(4 * 19));
    EXPECT_EQ(result["largest"]["gradient"]["compared"], Value(4 * (8 * 3 + 3 * 2)));
  }
  const Arguments in_parts = detector() + sets({"train.trainer.accumulate=2"});
  EXPECT_EQ(flowrun(Arguments{"parity", "--steps", "1", "--against", "run.replicas=2"} + in_parts).status, 0);
  EXPECT_FALSE(fs::exists(folder / "runs"));
}

TEST_F(Parity, Bf16AgreesWithFloat32UpToItsOwnRounding) {
  const Arguments command =
      Arguments{"parity", "--json", "--steps", "1", "--against", "train.trainer.precision=bf16"} + detector();
  EXPECT_GT(flowrun(command).json()["largest"]["layer"]["difference"].real(), 1e-3);
  EXPECT_EQ(flowrun(command + Arguments{"--tolerance", "0.01"}).status, 1);
}

TEST_F(Parity, FindsADifferenceInTheData) {
  const Value pixels = first_difference(detector(), "train.color_jitter.brightness=33");
  EXPECT_THAT(pixels, is_in("data", "image"));
  EXPECT_THAT(pixels["sample"].text(), ::testing::StartsWith("shapes_"));
  EXPECT_THAT(first_difference(detector(), "run.seed=2"), is_in("data", "keys"));
  EXPECT_EQ(first_difference({"branches.toml"}, "train.numbers.count=24")["step"], Value(3));
}

TEST_F(Parity, FindsADifferenceInALayer) {
  EXPECT_THAT(first_difference({"branches.toml"}, "train.trainer.model.forward_error=0.01"), is_in("layer", "norm"));
  EXPECT_THAT(first_difference(detector() + Arguments{"--replicas", "2"}, "train.trainer.batch_norm=local"),
              is_in("layer", "backbone.0.bn"));
}

TEST_F(Parity, FindsADifferenceInAGradient) {
  EXPECT_THAT(first_difference({"branches.toml"}, "train.trainer.model.backward_error=0.05"),
              is_in("gradient", "first.weight"));
  EXPECT_THAT(
      flowrun({"parity", "branches.toml", "--against", "train.trainer.model.backward_error=0.05"}).out,
      mentions("first differ at step 1, in the gradient of first.weight", "by 4.76%", "the forward pass agrees"));
}

TEST_F(Parity, FindsADifferenceInTheUpdate) {
  EXPECT_EQ(first_difference({"branches.toml"}, "train.trainer.optimizer.learning_rate=0.02")["kind"], Value("update"));
  EXPECT_EQ(first_difference({"branches.toml"}, "train.trainer.optimizer.learning_rate=0.0105")["kind"],
            Value("length"));
  const Arguments loose = detector() + Arguments{"--tolerance", "2", "--against", "train.trainer.precision=bf16"};
  EXPECT_EQ(first_difference(loose, "train.trainer.optimizer.learning_rate=6e-3")["kind"], Value("length"));
}

TEST_F(Parity, NamesWhatOnlyTheSecondSideHas) {
  EXPECT_THAT(
      first_difference(Arguments{"branches.toml"} + sets({"train.trainer.freeze=rare"}), "train.trainer.freeze=[]"),
      is_in("gradient", "rare.weight"));
  EXPECT_THAT(flowrun({"parity", "branches.toml", "--against", "train.trainer.model.bad_output=3"}).err,
              mentions("the second set-up fails", "the layer first"));
}

TEST_F(Parity, RefusesWhatItCannotCompare) {
  for (const Arguments& command : {Arguments{"branches.toml"},
                                   {"branches.toml", "--against", "run.sede=1"},
                                   {"branches.toml", "--against", "run.devices=cpu"},
                                   {"builtin:bench_ssd300", "--against", "run.seed=1"}}) {
    EXPECT_EQ(flowrun(Arguments{"parity"} + command).status, 2);
  }
}

}  // namespace
}  // namespace flowrun::test
