// The shipped models on the test device, whose log shows what they ask of a GPU.
#include <map>

#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "tests/gpu/gpu_test.hpp"
#include "tests/support/branches.hpp"
#include "tests/support/translators.hpp"

namespace flowrun::test {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;

struct LoggedStep {
  std::string flags;
  std::vector<std::string> operations;  // each with its type
  std::vector<std::string> waits;

  std::vector<std::string> types_of(const std::string& name) const {
    std::vector<std::string> types;
    for (const std::string& operation : operations) {
      if (operation.starts_with(name + " ")) types.push_back(operation.substr(name.size() + 1));
    }
    return types;
  }
};

class OnTheTestDevice : public GpuTest {
 protected:
  Outcome run(const Arguments& graph, int replicas = 1) const {
    const Arguments variables{"/usr/bin/env", "SIMULATED_GPU_LOG=device.log", "CUDA_VISIBLE_DEVICES=none"};
    return Process(variables + program() + graph + on_gpus(replicas) +
                       Arguments{"--json", "--out", "r", "--fresh", "--threads", "1"},
                   folder.path())
        .wait();
  }

  // Each lasts until the next begins.
  std::vector<LoggedStep> logged(const std::string& scope) const {
    std::vector<LoggedStep> steps;
    bool is_inside = false;
    for (const std::string& line : split(read("device.log"), '\n')) {
      const std::string kind = line.substr(0, line.find(' '));
      const std::string rest = line.substr(std::min(line.size(), kind.size() + 1));
      if (kind == "train" || kind == "evaluate") is_inside = kind == scope;
      if (kind == scope) steps.push_back({rest});
      if (is_inside && kind == "operation") steps.back().operations.push_back(rest);
      if (is_inside && kind == "wait") steps.back().waits.push_back(rest);
    }
    return steps;
  }

  static Arguments model(const std::string& name) {
    const auto classifier = [](const std::string& backbone) {
      return Arguments{"builtin:resnet50"} + sets({"size=32", "val_side=32", "holdout=0.02", "train.batcher.size=4",
                                                   "train.trainer.model.backbone=" + backbone});
    };
    const std::string script = (project_folder() / "tests/fixtures/pytorch/wrapper.pt").string();
    if (name.starts_with("resnet")) return classifier(name);
    if (name == "ssd_small") return Arguments{"builtin:ssd_voc"} + sets({"size=32", "train.batcher.size=4"});
    if (name.starts_with("ssd_")) {
      return Arguments{"builtin:ssd300_voc"} + sets({"backbone=" + name.substr(4), "size=64", "train.batcher.size=2"});
    }
    if (name == "unet") {
      return Arguments{"builtin:segment"} + sets({"weights=", "size=32", "train.trainer.model.dice=1"});
    }
    if (name == "regressor") return {"builtin:mat_regression"};
    if (name == "lstm_sampled") {
      return translator("lstm", 3) +
             sets({"train.trainer.model.negatives=9", "train.trainer.model.label_smoothing=0", "beam=1"});
    }
    if (name != "torchscript") return translator(name, 3) + sets({"beam=1"});
    return Arguments{"builtin:finetune"} +
           sets({"weights=", "size=32", "train.trainer.freeze=[]", "train.trainer.optimizer={type='adam'}",
                 formatted("train.trainer.model={{type='torchscript', file='{}', task='classification'}}", script)});
  }

  // The first step also probes the model, and the last ends the run.
  LoggedStep second_step(const Arguments& graph) const {
    const Outcome outcome = run(graph + sets({"run.steps=3"}));
    outcome.json();
    EXPECT_THAT(outcome.err, ::testing::Not(mentions("was resized")));
    return logged("train").at(1);
  }
};

class EveryModel : public OnTheTestDevice,
                   public ::testing::WithParamInterface<std::tuple<const char*, const char*>> {};

TEST_P(EveryModel, TrainsAndEvaluatesWithOneWaitOfTheHostInAStep) {
  const auto [name, precision] = GetParam();
  const LoggedStep step = second_step(model(name) + sets({formatted("train.trainer.precision={}", precision)}));
  std::printf("%s in %s: %zu operations in a step\n", name, precision, step.operations.size());
  EXPECT_THAT(step.waits, ElementsAre("event"));
  for (const Value& line : metrics("r")) EXPECT_TRUE(line["loss"].is_number()) << to_json(line);
  EXPECT_TRUE(from_json(read("r/summary.json"))["metrics"]["val"]["loss"].is_number());
  EXPECT_FALSE(logged("evaluate").at(0).operations.empty());

  const std::map<std::string, std::string> types{{"float32", "Float"}, {"bf16", "BFloat16"}, {"fp16", "Half"}};
  for (const char* product : {"aten::convolution", "aten::addmm"}) {
    EXPECT_THAT(step.types_of(product), Each(types.at(precision)));
  }
  EXPECT_THAT(step.types_of("aten::_thnn_fused_lstm_cell"), Each("Float"));
  EXPECT_EQ(step.types_of("aten::_thnn_fused_lstm_cell").empty(), !std::string_view(name).starts_with("lstm"));
  EXPECT_EQ(step.flags, formatted("tf32_matmul=0 cudnn_attention={:d}", std::string_view(name) != "transformer"));
}

INSTANTIATE_TEST_SUITE_P(
    , EveryModel,
    ::testing::Combine(::testing::Values("resnet18", "resnet50", "ssd_small", "ssd_vgg16", "ssd_resnet18",
                                         "ssd_resnet50", "ssd_squeezenet", "regressor", "lstm", "lstm_sampled",
                                         "transformer", "torchscript", "unet"),
                       ::testing::Values("float32", "bf16", "fp16")),
    [](const auto& named) { return formatted("{}_{}", std::get<0>(named.param), std::get<1>(named.param)); });

TEST_F(OnTheTestDevice, AModelThatMixesDevicesFailsAndOneThatAsksForNumbersIsSeenToWait) {
  folder.write("branches.toml", branches_graph);
  EXPECT_THAT(second_step({"branches.toml"}).waits, Contains("aten::_local_scalar_dense").Times(12));
  const Outcome mixed = run(Arguments{"branches.toml"} + sets({"train.trainer.model.forgets_device=true"}));
  EXPECT_EQ(mixed.status, 1);
  EXPECT_THAT(mixed.err, mentions("got tensors on simulated_gpu:0 and on cpu"));
}

TEST_F(OnTheTestDevice, MatrixProductsUseTf32OnlyWhenAsked) {
  EXPECT_THAT(second_step(model("regressor") + sets({"train.trainer.tf32_matmul=true"})).flags,
              mentions("tf32_matmul=1"));
}

TEST_F(OnTheTestDevice, SyncBatchNormTakesFewOperationsForEachLayer) {
  const auto operations = [&](const std::string& mode) {
    run(model("ssd_small") + sets({"run.steps=2", "val.voc_reader.enabled=false", "train.trainer.batch_norm=" + mode}),
        2)
        .json();
    return double(std::ranges::count_if(split(read("device.log"), '\n'),
                                        [](const std::string& line) { return line.starts_with("operation"); }));
  };
  // Two replicas take two steps through eight layers.
  const double more = (operations("sync") - operations("local")) / 32;
  std::printf("sync BatchNorm: %.1f more operations for a layer than a local one\n", more);
  EXPECT_LT(more, 12);
}

}  // namespace
}  // namespace flowrun::test
