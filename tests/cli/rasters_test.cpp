// Rasters through the commands.
#include "tests/support/dumps.hpp"
#include "tests/support/image_files.hpp"

namespace flowrun::test {
namespace {

using ::testing::ElementsAre;

// Pictures of 2 by 1 pixels with two channels of 16 bits: 30,000 ± 10, and 1,000 ± 100.
class Rasters : public DumpTest {
 protected:
  Rasters() {
    cv::Mat values(1, 2, CV_16UC2, cv::Scalar(29990, 900));
    values.col(1) = cv::Scalar(30010, 1100);
    for (const char* name : {"a/1.tif", "b/1.tif"}) folder.write(std::string("data/") + name, tiff_of(values));
    folder.write("g.toml", R"(train = [
  { stage = "folder_reader", root = "data" },
  { stage = "raster_decoder", channels = 2, dtype = "uint16" },
  { stage = "pad", border = [1, 0, 0, 0] },
  { stage = "batcher", size = 1 },
])");
  }

  static Arguments normalize_after(const std::string& node) {
    return sets({"train.normalize={stage='normalize', channel_mean=[30000, 1000], channel_std=[10, 50], after='" +
                 node + "'}"});
  }
};

TEST_F(Rasters, ThePaddingIsTheMeanWhereverNormalizeStands) {
  EXPECT_THAT(stored_values<std::uint16_t>(dump(1).files[0], "input"), ElementsAre(0, 29990, 30010, 0, 900, 1100));
  for (const char* node : {"raster_decoder", "pad"}) {
    EXPECT_THAT(stored_values(dump(1, normalize_after(node)).files[0], "input"),
                ::testing::Pointwise(::testing::FloatEq(), std::vector<float>{0, -1, 1, 0, -2, 2}))
        << node;
  }
}

TEST_F(Rasters, CheckGivesTheStatisticsThatNormalizeTakes) {
  const Value chain =
      flowrun(Arguments{"check", "g.toml", "--json"} + normalize_after("pad")).json()["chains"]["train"];
  EXPECT_EQ(chain["mean"].items().at(0).real(), 30000);
  EXPECT_EQ(chain["std"].items().at(1).real(), 100);
  EXPECT_EQ(chain["sizes"]["input_width"]["most"], Value(2));
}

TEST_F(Rasters, ACacheChangesNoValueAndAFullOneSaysSo) {
  const Arguments cached =
      normalize_after("raster_decoder") + sets({"train.cache={stage='cache', before='normalize'}"});
  const Dump plain = dump(6, normalize_after("raster_decoder"));
  EXPECT_EQ(comparison(plain, dump(6, cached)), "======");
  EXPECT_THAT(to_json(dump(6, cached + sets({"train.cache.size=20"})).findings), mentions("no room", "after 1 "));
}

TEST_F(Rasters, ColourStagesAreRefused) {
  EXPECT_THAT(refusal(sets({"train.blur={stage='blur', after='pad'}"})), mentions("8-bit RGB", "raster"));
}

TEST_F(Rasters, MovingAnArrayWarnsThatItsTargetsStay) {
  folder.write(
      "g.toml",
      "train = [{stage='mat_reader', root='demo:spots', split='val'}, {stage='flip'}, {stage='batcher', size=1}]");
  const auto said = [&](const char* invariant) {
    return flowrun(Arguments{"dump", "g.toml", "--out", invariant} +
                   sets({std::string("train.mat_reader.invariant_targets=") + invariant}))
        .err;
  };
  EXPECT_THAT(said("false"), mentions("train.flip", "`targets` stay"));
  EXPECT_THAT(said("true"), ::testing::Not(mentions("`targets` stay")));
}

class RasterModels : public Rasters {};

TEST_F(RasterModels, TheRegressorTakesOneSizeInBothChains) {
  REQUIRE_STAGE("trainer");
  const auto run = [&](const std::vector<std::string>& assignments) {
    return flowrun(Arguments{"builtin:mat_regression", "--out", "r"} + sets({"run.steps=1"}) + sets(assignments));
  };
  EXPECT_THAT(run({"train.crop={stage='random_crop', before='batcher'}"}).err, mentions("may vary"));
  const std::string crop = "train.crop={stage='center_crop', size=16, before='batcher'}";
  EXPECT_THAT(run({crop}).err, mentions("at 16 by 16 only", "is 32 by 32"));
  const std::string same = "val.crop={stage='center_crop', size=16, before='batcher'}";
  EXPECT_THAT(
      run({crop, same, "val.n={stage='normalize', channel_mean=[0,0,0,0], channel_std=[1,1,1,2], after='crop'}"}).err,
      mentions("normalise differently", "channel_std [1, 1, 1, 2]"));
}

// The classes differ by 40 around 30,000, which 8 bits of the full range would not show.
TEST_F(RasterModels, InitWritesAGraphThatLearnsFromTheLowBitsAndPredicts) {
  REQUIRE_STAGE("trainer");
  cv::RNG random(1);
  std::string table = "image,label\n";
  for (int number = 0; number < 80; ++number) {
    cv::Mat values(32, 32, CV_16U);
    random.fill(values, cv::RNG::UNIFORM, 30000 + 40 * (number % 2), 30020 + 40 * (number % 2));
    folder.write(formatted("deep/images/{}.png", number), encode(values, ".png"));
    table += formatted("{}.png,{}\n", number, number % 2 == 0 ? "dim" : "bright");
  }
  folder.write("deep/labels.csv", table);
  ::setenv("HF_HUB_OFFLINE", "1", 1);
  flowrun({"init", "deep", "--out", "rgb.toml", "--no-timing", "--json", "--set", "value_range=[0,40000]"}).json();
  EXPECT_THAT(read("rgb.toml"), mentions("value_range = [0, 40000]", "normalize"));
  flowrun({"init", "deep", "--no-timing", "--json"}).json();
  EXPECT_THAT(read("deep.toml"), mentions("raster_decoder", "channels = 1", "uint16"));
  flowrun({"pack", "deep.toml", "--out", "packed", "--json"}).json();
  flowrun({"init", "packed", "--no-timing", "--json"}).json();
  EXPECT_THAT(read("packed.toml"), mentions("raster_decoder", "channels = 1", "uint16"));
  const Value result =
      flowrun({"deep.toml", "--out", "r", "--json", "--set", "size=32", "--set", "run.epochs=5", "--set", "weights="})
          .json();
  EXPECT_GE(result["metrics"]["val"]["top1"].real(), 0.9);
  EXPECT_EQ(from_json(flowrun({"predict", "r", "deep/images/1.png"}).out)["class"], Value("bright"));

  const Arguments brief = Arguments{"deep.toml", "--json"} + sets({"size=32", "run.epochs=5", "weights="});
  const Value averaged = flowrun(brief + Arguments{"--out", "ema"} + sets({"train.trainer.ema=0.8"})).json();
  EXPECT_GE(averaged["metrics"]["val"]["top1"].real(), 0.9);
  for (const char* freezing : {"train.trainer.batch_norm=frozen", "train.trainer.freeze=['input_norm.*']"}) {
    EXPECT_THAT(flowrun(brief + sets({freezing})).err, mentions("cannot learn the raster's scale", "channel_mean"));
  }
}

}  // namespace
}  // namespace flowrun::test
