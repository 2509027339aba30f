// What follows a batcher, given images of other types, layouts and sizes, letterboxes and mosaics. All on generated
// data.
#include <array>
#include <cmath>
#include <opencv2/core.hpp>
#include <opencv2/imgcodecs.hpp>

#include "formats/image_layout.hpp"
#include "formats/json.hpp"
#include "tests/support/models.hpp"

namespace flowrun::test {
namespace {

class BatchFormats : public ModelTest {
 protected:
  // Its images are wider than high, so that swapped axes show, and hold levels, which every type can.
  static Arguments wide_detector() {
    return Arguments{"builtin:ssd_voc", "--json", "--threads", "1"} +
           sets({"train.voc_reader.split=val", "val.voc_reader.split=val", "train.batcher.size=4",
                 "train.resize={stage='resize', width=64, height=48}",
                 "val.resize={stage='resize', width=64, height=48}", "train.normalize.enabled=false",
                 "val.normalize.enabled=false", "train.expand.enabled=false", "run.steps=1"});
  }

  static Arguments in_format(const std::string& dtype, const std::string& chain = "train") {
    return sets({chain + ".batcher.dtype=" + dtype, chain + ".batcher.channels_last=true"});
  }

  Value detect(const std::string& out, const Arguments& flags = {}) const {
    return flowrun(wide_detector() + Arguments{"--out", out} + flags).json();
  }

  double first_loss(const std::string& run) const { return metrics(run).at(0)["loss"].real(); }
};

TEST(ImageLayout, HalvesWidenToTheirValues) {
  EXPECT_EQ(from_float16(0x3C00), 1.0F);
  EXPECT_EQ(from_float16(0xC100), -2.5F);
  EXPECT_EQ(from_float16(0x7BFF), 65504.0F);
  EXPECT_EQ(from_float16(0x0001), 0x1p-24F);
  EXPECT_TRUE(std::isinf(from_float16(0x7C00)));
  EXPECT_TRUE(std::isnan(from_float16(0x7E00)));
  EXPECT_EQ(from_bfloat16(0xC020), -2.5F);
}

TEST(ImageLayout, TheStreamDecidesOnlyWhereTheShapeCannot) {
  EXPECT_TRUE(has_channels_last({2, 8, 8, 3}, false));
  EXPECT_FALSE(has_channels_last({2, 3, 8, 8}, true));
  std::array<std::uint8_t, 9> levels{0, 1, 2, 3, 4, 5, 6, 7, 8};
  const Tensor images{levels.data(), DType::of<std::uint8_t>(), {1, 3, 1, 3}};
  EXPECT_EQ(float_image_of(images, 0, false).values, (std::vector<float>{0, 3, 6, 1, 4, 7, 2, 5, 8}));
  EXPECT_EQ(float_image_of(images, 0, false).size.width, 3);
  EXPECT_EQ(float_image_of(images, 0, true).values, (std::vector<float>{0, 1, 2, 3, 4, 5, 6, 7, 8}));
  EXPECT_EQ(float_image_of(images, 0, true).size.width, 1);
}

TEST_F(BatchFormats, TheLayoutOfEitherChainChangesNoBit) {
  const Value plain = detect("plain");
  for (const std::string chain : {"train", "val"}) {
    EXPECT_EQ(detect(chain, in_format("float32", chain))["metrics"], plain["metrics"]) << chain;
    EXPECT_EQ(weights(chain, "heads.0.weight"), weights("plain", "heads.0.weight")) << chain;
    EXPECT_EQ(from_json(read(chain + "/samples.json")), from_json(read("plain/samples.json"))) << chain;
  }
}

// BatchNorm would hide a wrong scale from the loss, but its statistics show it.
TEST_F(BatchFormats, EveryTypeReachesTheModelAsLevels) {
  detect("plain");
  const std::vector<float> expected = weights("plain", "backbone.0.bn.running_mean");
  for (const std::string dtype : {"float16", "bfloat16", "uint8"}) {
    detect(dtype, in_format(dtype) + sets({"val.batcher.dtype=" + dtype}));
    EXPECT_THAT(weights(dtype, "backbone.0.bn.running_mean"),
                ::testing::Pointwise(::testing::FloatNear(0.05F), expected));
    EXPECT_NEAR(first_loss(dtype), first_loss("plain"), 0.01 * first_loss("plain"));
  }
}

TEST_F(BatchFormats, AScriptGetsRowMajorFloats) {
  const std::vector<std::string> script = scripted(from_pytorch("classifier.pt"));
  classify("plain", script).json();
  classify("other", script, in_format("float16")).json();
  EXPECT_NEAR(first_loss("other"), first_loss("plain"), 1e-3);
}

TEST_F(BatchFormats, APreviewIsTheSameUpToRounding) {
  const auto preview = [&](const Arguments& flags) {
    flowrun(Arguments{"preview", "--out", "p.png"} + wide_detector() + flags).json();
    return cv::imread((folder / "p.png").string());
  };
  const cv::Mat expected = preview({});
  ASSERT_FALSE(expected.empty());
  EXPECT_LE(cv::norm(preview(in_format("uint8")), expected, cv::NORM_INF), 1);
  for (const char* dtype : {"float32", "float16", "bfloat16"}) {
    const cv::Mat found = preview(sets({"train.normalize.enabled=true"}) + in_format(dtype));
    EXPECT_LE(cv::norm(found, expected, cv::NORM_INF), 1) << dtype;
  }
}

TEST_F(BatchFormats, ParityComparesAcrossFormatsAndStillSeesOtherPixels) {
  const Arguments parity =
      Arguments{"parity"} + wide_detector() + Arguments{"--against", "train.batcher.channels_last=true"};
  EXPECT_EQ(flowrun(parity).json()["largest"]["data"]["difference"], Value(0.0));
  const Arguments in_bytes = parity + Arguments{"--against", "train.batcher.dtype=uint8"};
  EXPECT_GT(flowrun(in_bytes).json()["largest"]["data"]["difference"].real(), 0.05);
  const Outcome brighter = flowrun(in_bytes + Arguments{"--against", "train.color_jitter={stage='negative'}"});
  EXPECT_EQ(from_json(brighter.out)["first_difference"]["name"], Value("image"));
}

TEST_F(BatchFormats, SsdKeepsItsPriorsAtEverySize) {
  const Arguments one_of_sizes = sets({"train.resize={stage='resize', sizes=[96]}"});
  detect("several", one_of_sizes + sets({"train.trainer.model.size=64"}));
  // A quarter of those at 256.
  detect("one", sets({"train.resize={stage='resize', size=96}", "train.trainer.model.priors.sizes=[4.5, 11, 25, 64]"}));
  EXPECT_EQ(first_loss("several"), first_loss("one"));
  EXPECT_THAT(flowrun(wide_detector() + Arguments{"--out", "unsized"} + one_of_sizes).err,
              mentions("with `sizes`, set the model's `size`"));
}

TEST_F(BatchFormats, ModelsTrainOnSeveralSizesOrSayWhatToSet) {
  const Arguments sizes = sets({"train.resize={stage='resize', sizes=[64, 96]}", "run.steps=6"});
  const Arguments deep = sizes + sets({"train.trainer.model.backbone=squeezenet", "val.voc_reader.enabled=false"});
  EXPECT_THAT(flowrun(wide_detector() + deep).err, mentions("with `sizes`, to the least"));
  EXPECT_EQ(detect("ssd", deep + sets({"train.trainer.model.size=64"}))["steps"], Value(6));
  EXPECT_EQ(classify("classifier", {"train.batcher.size=2"}, sizes).json()["steps"], Value(6));
}

// One photo of 400 by 200, with a dog from (100, 50) to (200, 150), and a detector that replays found.txt.
class PaddedPhoto : public CommandTest {
 protected:
  PaddedPhoto() {
    cv::imwrite(folder.write("d/a.jpg", "").string(), cv::Mat(200, 400, CV_8UC3, cv::Scalar::all(120)));
    folder.write("d/a.xml",
                 "<annotation><object><name>dog</name><bndbox><xmin>101</xmin><ymin>51</ymin><xmax>200</xmax>"
                 "<ymax>150</ymax></bndbox></object></annotation>");
  }

  // Its key in a prediction.
  std::string photo() const { return fs::canonical(folder / "d/a.jpg").string(); }

  void write_graph(const std::string& augmenters, const std::string& validation = "") const {
    const std::string start = "{stage='voc_reader', root='d', split='all'}, {stage='decoder'}";
    std::string graph = formatted(
        "run.steps = 1\ntrain = [{}, {}, {{stage='batcher', size=1}}, {{stage='replay', file='found.txt'}}, "
        "{{stage='checkpointer'}}]\n",
        start, augmenters);
    if (!validation.empty()) {
      graph += formatted("val = [{}, {}, {{stage='batcher', size=1}}, {{stage='evaluator'}}]\n", start, validation);
    }
    folder.write("g.toml", graph);
  }

  static std::vector<long> rounded_boxes(const Outcome& predicted) {
    const Value line = predicted.json();
    std::vector<long> corners;
    for (const Value& detection : line["detections"].items()) {
      for (const Value& corner : detection["box"].items()) corners.push_back(std::lround(corner.real()));
    }
    return corners;
  }
};

// The photo becomes 64 by 32, and lies at (8, 24) of 80 by 80. The second box reaches into the padding, and the third
// lies in it.
TEST_F(PaddedPhoto, BoxesComeBackThroughALetterboxAndABorder) {
  write_graph("{stage='resize', size=16}", "{stage='letterbox', size=64}, {stage='pad', border=8}");
  folder.write("found.txt", formatted("a 0.3 0.4 0.5 0.6 0.9 dog\n{0} 0.3 0.4 0.5 0.6 0.9 dog\n"
                                      "{0} 0.5 0.1 1 0.5 0.8 dog\n{0} 0 0 1 0.25 0.7 dog\n",
                                      photo()));
  EXPECT_NEAR(flowrun({"g.toml", "--out", "r", "--json"}).json()["metrics"]["val"]["coco_ap"].real(), 1, 1e-9);
  EXPECT_EQ(rounded_boxes(flowrun({"predict", "r", photo()})),
            (std::vector<long>{100, 50, 200, 150, 200, 0, 400, 100}));
}

// The best box lies in the padding. Part of the other does, and the rest has an IoU of 2/3 with the dog.
TEST_F(PaddedPhoto, TheEvaluatorCountsNothingInThePadding) {
  write_graph("{stage='resize', size=16}", "{stage='letterbox', size=64}");
  folder.write("found.txt", "a 0 0 1 0.2 0.9 dog\na 0.25 0 0.5 0.625 0.8 dog\n");
  EXPECT_NEAR(flowrun({"g.toml", "--out", "r", "--json"}).json()["metrics"]["val"]["map50"].real(), 1, 1e-9);
}

TEST_F(PaddedPhoto, WithoutValidationAPhotoIsFittedAsInTraining) {
  struct Recipe {
    const char* augmenters;
    const char* words;
    std::vector<long> box;
  };
  const std::vector<long> dog{100, 50, 200, 150};
  const std::vector<Recipe> recipes{
      {"{stage='letterbox', size=64}", "letterboxed to 64 by 64", dog},
      {"{stage='letterbox', size=64, center=false}", "letterboxed to 64 by 64", {100, 150, 200, 200}},
      {"{stage='letterbox', sizes=[128, 32, 64]}", "letterboxed to 64 by 64", dog},
      {"{stage='resize', longer_side=64}, {stage='affine', size=64, fill=7}", "letterboxed to 64 by 64", dog},
      {"{stage='resize', longer_side=64}, {stage='mosaic', size=128}, {stage='resize', name='last', sizes=[32]}",
       "letterboxed to 32 by 32", dog},
      {"{stage='resize', sizes=[128, 32, 64]}", "stretched to 64 by 64", {100, 75, 200, 125}}};
  folder.write("found.txt", photo() + " 0.25 0.375 0.5 0.625 0.9 dog\n");
  for (const Recipe& recipe : recipes) {
    fs::remove_all(folder / "r");
    write_graph(recipe.augmenters);
    flowrun({"g.toml", "--out", "r", "--json"}).json();
    const Outcome outcome = flowrun({"predict", "r", photo()});
    EXPECT_THAT(outcome.err, mentions(recipe.words)) << recipe.augmenters;
    EXPECT_EQ(rounded_boxes(outcome), recipe.box) << recipe.augmenters;
  }
}

class MosaicCommands : public CommandTest {
 protected:
  Value with_mosaic(const Arguments& command, const std::string& nodes) const {
    folder.write("g.toml", formatted("run.steps = 1\ntrain = [{{stage='voc_reader', root='demo:shapes', split='val'}}, "
                                     "{{stage='decoder'}}, {}, {{stage='batcher', size=4}}, "
                                     "{{stage='trainer', model={{type='ssd', size=64}}}}]",
                                     nodes));
    return flowrun(command + Arguments{"g.toml", "--json", "--threads", "1"}).json();
  }

  const std::string recipe =
      "{stage='letterbox', size=64}, {stage='mosaic', size=128}, {stage='affine', size=64, scale=[0.1, 0.2]}";
};

TEST_F(MosaicCommands, CheckFindsWhatItFindsWithoutThem) {
  const Value plain = with_mosaic({"check"}, "{stage='letterbox', size=64}");
  const Value found = with_mosaic({"check"}, recipe);
  EXPECT_EQ(found["chains"], plain["chains"]);
  EXPECT_EQ(found["findings"], plain["findings"]);
  // Only the mosaic gives these images one size.
  EXPECT_EQ(with_mosaic({"check"}, "{stage='resize', longer_side=64}, {stage='mosaic', size=64}")["status"],
            Value("passed"));
}

TEST_F(MosaicCommands, ProfileTimesThePathWithoutThem) {
  const Value rates = with_mosaic({"profile", "--seconds", "0.5"}, recipe)["rates"];
  EXPECT_TRUE(rates["without_augmenters"].is_number());
}

// Without partners, a mosaic that is left to chance changes nothing.
TEST_F(MosaicCommands, VerifyGivesItPartners) {
  const Outcome outcome = flowrun({"stages", "mosaic", "--verify", "--set", "probability=0.999999"});
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  EXPECT_THAT(outcome.out, mentions("it changes 47 of 48 samples"));
}

TEST_F(MosaicCommands, StagesListsItOnce) {
  const std::string list = flowrun({"stages"}).out;
  EXPECT_GT(list.find("\n  mosaic "), list.find("Augmenters that take partners"));
  EXPECT_LT(list.find("\n  mosaic "), list.find("Augmenters of pairs"));
}

}  // namespace
}  // namespace flowrun::test
