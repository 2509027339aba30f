// The shipped graphs and pretrained weights, at small sizes on generated data.
#include <format>

#include "formats/npy.hpp"
#include "tests/support/models.hpp"

namespace flowrun::test {
namespace {

class Models : public ModelTest {};

TEST_F(Models, EveryBackboneTakesTheSameStepOnOneReplicaAndOnThree) {
  for (const std::string backbone : {"vgg16", "resnet18", "resnet50", "squeezenet"}) {
    const std::vector<std::string> changes{"backbone=" + backbone, "size=80", "train.batcher.size=2"};
    train("ssd300_voc", backbone, changes, {"--stop-after", "1"}).json();
    train("ssd300_voc", "three", changes, {"--stop-after", "1", "--replicas", "3"}).json();
    const Value line = metrics(backbone).at(0);
    for (const char* figure : {"loss", "box_loss", "matched_accuracy", "background_accuracy"}) {
      EXPECT_NEAR(metrics("three").at(0)[figure].real(), line[figure].real(), 1e-3) << backbone << " " << figure;
    }
    EXPECT_NEAR(line["class_loss"].real() + line["box_loss"].real(), line["loss"].real(), 1e-4);
    for (const std::string& run : {backbone, std::string("three")}) fs::remove_all(folder / run);
  }
}

TEST_F(Models, TheFlatGraphFindsOneClassAndGivenPriorsMustFitTheMaps) {
  const std::vector<std::string> small{"backbone=squeezenet", "size=96", "run.steps=1"};
  const Outcome outcome = train("ssd512_flat", "r", small);
  EXPECT_THAT(outcome.json()["metrics"]["val"]["ap50"].keys(), ::testing::ElementsAre("circle"));
  EXPECT_TRUE(outcome.json()["metrics"]["val"]["coco_ap"].is_number());
  EXPECT_THAT(outcome.err, mentions("starts from random weights"));
  EXPECT_THAT(train("ssd512_flat", "few", small, sets({"train.trainer.model.priors.sizes=[10, 20]"})).err,
              mentions("4 maps", "give it 5"));
  EXPECT_FALSE(fs::exists(folder / "few"));
}

TEST_F(Models, ResNet50TrainsOnMixedBatches) {
  const Value summary =
      train("resnet50", "r",
            {"size=32", "val_side=36", "run.steps=1", "train.batcher.size=8", "train.mixup.probability=1"})
          .json();
  EXPECT_EQ(summary["metrics"]["val"]["top5"], Value(1.0));
  EXPECT_NEAR(metrics("r").at(0)["loss"].real(), std::log(3), 1);
}

TEST_F(Models, TheRegressionDemoBeatsTheMeanFivefoldAndPredictsInItsUnits) {
  const Value summary = train("mat_regression", "r", {"run.epochs=5", "train.trainer.model.width=16"}).json();
  const Value& scores = summary["metrics"]["val"];
  EXPECT_LT(scores["rmse"].real(), scores["rmse_of_mean"].real() / 5);
  EXPECT_NEAR(scores["rmse_of_mean"].real(), std::sqrt((16 * 16 + 16 * 16 + 8 * 8) / 12.0 / 3), 0.3);
  EXPECT_LE(scores["mae"].real(), scores["rmse"].real());

  std::vector<float> heat;
  for (int i = 0; i < 32 * 32 * 4; ++i) {
    const int row = i / 128;
    const int column = i / 4 % 32;
    const double variance = 4 + 5 * (i % 4);
    heat.push_back(
        float(20 + 400 / variance * std::exp(-(std::pow(column - 12, 2) + std::pow(row - 20, 2)) / variance / 2)));
  }
  folder.write("spot.npy", to_npy({heat.data(), DType::of<float>(), {32, 32, 4}}));
  const Value values = flowrun({"predict", "r", "spot.npy"}).json()["values"];
  EXPECT_NEAR(values["x"].real(), 12, 1.5);
  EXPECT_NEAR(values["y"].real(), 20, 1.5);
}

TEST_F(Models, ARegressionKeepsItsOwnTargetsApartFromThoseOfOtherData) {
  const auto write = [&](const std::string& root, const std::string& table) {
    std::array<float, 4> values{1, 2, 3, 4};
    for (const char* name : {"/s1.npy", "/s2.npy"}) {
      folder.write(root + name, to_npy({values.data(), DType::of<float>(), {2, 2}}));
    }
    folder.write(root + "/labels.csv", table);
  };
  for (const char* split : {"old/train", "old/val", "new/val"}) write(split, "name,a,b\ns1,0,0\ns2,1,1\n");
  write("new/train", "name,b,a\ns1,5000,0\ns2,6000,1\n");
  train("mat_regression", "first", {"data=old", "run.steps=1"}).json();
  EXPECT_THAT(train("mat_regression", "r", {"data=new"}).err,
              mentions("columns b, a in one data set, and a, b in another"));
  train("mat_regression", "r", {"data=new", "run.steps=1", "target_columns=['a', 'b']", "train.trainer.weights=first"})
      .json();
  EXPECT_THAT(weights("r", "target_mean"), ::testing::ElementsAre(0.5, 5500));
}

TEST_F(Models, AnEarlierRunsHeadIsMatchedByClassName) {
  write_classes("old", {"cat", "dog", "eel"});
  write_classes("new", {"ant", "Dog"});
  classify("first", {"data=old"}).json();
  flowrun({"export", "first", "--json"}).json();
  for (const std::string source : {"first", "first.safetensors"}) {
    const Outcome outcome =
        classify("second", {"data=new", "weights=" + source, "train.trainer.optimizer={type='sgd', learning_rate=0}"});
    EXPECT_THAT(outcome.err, mentions("matched by name, for 1 of the 2 classes"));
    EXPECT_EQ(weights("second", "fc.bias").at(1), weights("first", "fc.bias").at(1));
    EXPECT_NE(weights("second", "fc.bias").at(0), weights("first", "fc.bias").at(0));
    EXPECT_EQ(weights("second", "layer4.1.conv2.weight"), weights("first", "layer4.1.conv2.weight"));
    fs::remove_all(folder / "second");
  }
}

TEST_F(Models, AClassifiersWeightsFitADetectorButNotAnotherDepth) {
  classify("first").json();
  const Outcome detector =
      train("ssd300_voc", "ssd", {"backbone=resnet18", "size=64", "weights=first", "train.batcher.size=2"},
            {"--stop-after", "1"});
  EXPECT_THAT(detector.err, mentions("loaded 120 of", "replaced by new ones: backbone.extra.0.0", "left over: fc"));
  EXPECT_EQ(detector.json()["pretrained"]["left_over"].size(), 2);
  for (const std::string& change : {std::string("backbone=resnet50"), "weights=" + from_pytorch("zip.pth")}) {
    const Outcome refused = classify("other", {"weights=first", change});
    EXPECT_EQ(refused.status, 2);
    EXPECT_THAT(refused.err, mentions("another network's"));
    EXPECT_FALSE(fs::exists(folder / "other"));
  }
}

TEST_F(Models, TheHashCoversWhatTheWeightsAreAndNotWhereTheyLie) {
  classify("first").json();
  classify("second", {"weights=first"}).json();
  fs::rename(folder / "first", folder / "moved");
  EXPECT_THAT(classify("second", {"weights=moved"}).err, mentions("is finished"));
  EXPECT_THAT(classify("second", {"weights=second"}).err, mentions("different run", "train.trainer (weights)"));
}

TEST_F(Models, PatternsFreezeLayersAndSetRates) {
  const std::string sgd = "train.trainer.optimizer={type='sgd', learning_rate=0}";
  classify("start", {sgd}).json();
  classify("r", {sgd, "train.trainer.freeze=['layer*', '!layer4']",
                 "train.trainer.optimizer.learning_rates={'layer?'=1, 'layer4.0'=0}"})
      .json();
  const auto moves = [&](const char* name) { return weights("r", name) != weights("start", name); };
  EXPECT_TRUE(moves("layer4.1.conv1.weight"));
  EXPECT_FALSE(moves("layer4.0.conv1.weight"));
  EXPECT_FALSE(moves("layer3.0.conv1.weight"));
  EXPECT_FALSE(moves("fc.weight"));
  EXPECT_THAT(weights("r", "layer3.0.bn1.running_var"), ::testing::Each(1));
  EXPECT_THAT(classify("random").err, mentions("conv1.weight is frozen although"));
  EXPECT_THAT(classify("typo", {"train.trainer.freeze=layr1"}).err,
              mentions("matches no parameter", "did you mean \"layer1\""));
  EXPECT_THAT(classify("all", {"train.trainer.freeze=*"}).err, mentions("nothing to train"));
}

TEST_F(Models, LayerDecayReachesTheOptimizerAndCountsFrozenLayers) {
  classify("still", {standing_still}).json();
  const Outcome outcome = classify("r", {"train.trainer.optimizer={type='sgd', learning_rate=1, layer_decay=1e-4}"});
  EXPECT_THAT(outcome.err, mentions("10 layers", "layer1.0 to layer4.1", "1e-24, for layer2.0.conv1.weight"));
  EXPECT_EQ(weights("r", "layer2.0.bn1.weight"), weights("still", "layer2.0.bn1.weight"));
  EXPECT_NE(weights("r", "fc.bias"), weights("still", "fc.bias"));
}

TEST_F(Models, Bf16OnACpuWithoutItSaysSo) {
  const Arguments command =
      Arguments{"builtin:ssd_voc", "--stop-after", "1"} + sets({"size=32", "train.trainer.precision=bf16"});
  EXPECT_THAT(
      Process(Arguments{"/usr/bin/env", "ONEDNN_MAX_CPU_ISA=AVX2"} + program() + command, folder.path()).wait().err,
      mentions("no bf16 instructions"));
}

// A head that prefers none of n outputs has a loss of ln n: a detector for each object's prior, and for each of its
// three hard negatives. Those are the worst of all, so they add a little.
TEST_F(Models, NewHeadsStartUndecidedEvenOnLargeFeatures) {
  classify("first").json();
  TensorFile loud = read_tensors("first/checkpoints/last/model.safetensors");
  std::erase_if(loud, [](const auto& entry) { return entry.first.starts_with("fc."); });
  for (auto& [name, tensor] : loud) {
    if (name.ends_with("bn2.weight")) std::ranges::fill(tensor.values, 3.0F);
  }
  write_tensors("loud.safetensors", loud);
  classify("classifier", {"weights=loud.safetensors"}).json();
  EXPECT_NEAR(metrics("classifier").at(0)["loss"].real(), std::log(3), 0.1);
  train("ssd512_flat", "detector", {"backbone=resnet18", "size=96", "weights=loud.safetensors"}, {"--stop-after", "1"})
      .json();
  EXPECT_NEAR(metrics("detector").at(0)["class_loss"].real(), 4 * std::log(2), 2);
}

}  // namespace
}  // namespace flowrun::test
