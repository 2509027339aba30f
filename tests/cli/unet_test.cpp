// graphs/segment.toml, from random weights on a few generated masks whose sides are no multiples of the strides.
#include <flowrun/contract.hpp>
#include <opencv2/imgcodecs.hpp>

#include "tests/support/models.hpp"

namespace flowrun::test {
namespace {

class Unet : public ModelTest {
 protected:
  static constexpr int width = 45;
  static constexpr int height = 37;
  static constexpr int images = 4;

  // The class, or -1. Each image ignores another number of pixels, and the last all of them.
  static int class_at(int image, int x, int y) { return y < 13 * image ? -1 : (x / 9 + y / 13 + image) % 3; }

  void SetUp() override {
    fs::create_directories(folder / "d/images");
    fs::create_directories(folder / "d/masks");
    for (int image = 0; image < images; ++image) {
      cv::Mat1b mask(height, width);
      cv::Mat1w levels(height, width);
      for (int y = 0; y < height; ++y) {
        for (int x = 0; x < width; ++x) {
          const int label = class_at(image, x, y);
          mask(y, x) = std::uint8_t(label < 0 ? 255 : 200 - 100 * label);
          levels(y, x) = std::uint16_t(20000 + 9000 * label + (x * 7919 + y * 104729) % 5000);
        }
      }
      cv::imwrite((folder / formatted("d/images/{}.png", image)).string(), levels);
      cv::imwrite((folder / formatted("d/masks/{}.png", image)).string(), mask);
    }
  }

  Outcome segment(const std::string& out, const std::vector<std::string>& changes, const Arguments& flags = {}) const {
    std::vector<std::string> all{"weights=",
                                 "size=33",
                                 "run.steps=1",
                                 "val.evaluator.every=100 steps",
                                 "train.trainer.freeze=[]",
                                 "train.trainer.schedule={type='constant'}"};
    for (const char* chain : {"train", "val"}) {
      all.push_back(formatted(
          "{}.mask_reader={{stage='mask_reader', root='d', split='all', classes=['a', 'b', 'c'], levels=[200, 100, 0], "
          "ignore=[255]}}",
          chain));
      all.push_back(formatted("{}.decoder.value_range=[0, 65535]", chain));
    }
    return train("segment", out, all, sets(changes) + flags);
  }

  const std::string plain_sgd = "train.trainer.optimizer={type='sgd', learning_rate=0.1, momentum=0}";
};

TEST_F(Unet, PredictsMasksThatItsReaderReadsBack) {
  const Value trained = segment("r", {"run.steps=3", plain_sgd}).json()["metrics"]["val"];
  EXPECT_LT(trained["pixel_accuracy"].real(), 1);
  EXPECT_THAT(read("r/report.html"), mentions("confusion matrix of the pixels", "\"prediction\""));
  ASSERT_EQ(flowrun({"predict", "r", "d/images", "--out", "drawn"}).status, 0);
  for (int image = 0; image < images; ++image) {
    EXPECT_EQ(cv::imread((folder / formatted("drawn/{}.jpg", image)).string()).size(), cv::Size(width, height));
    fs::rename(folder / formatted("drawn/{}.png", image), folder / formatted("d/masks/{}.png", image));
  }
  EXPECT_EQ(flowrun({"eval", "r", "--json"}).json()["metrics"]["val"]["miou"], Value(1.0));
}

TEST_F(Unet, ItsLossIsWhatPlainLoopsMakeOfItsLogits) {
  const Value summary =
      segment("r", {"train.trainer.model.dice=0.5", "val.resize.enabled=false", "train.batcher.size=1", "run.steps=4"})
          .json();
  EXPECT_THAT(metrics("r"), ::testing::Contains(::testing::Truly([](const Value& line) {
                return line["loss"].is_number() && line["loss"].real() == 0;
              })));
  double sum = 0;
  double count = 0;
  for (int image = 0; image < images; ++image) {
    const Value line = flowrun({"predict", "r", formatted("d/images/{}.png", image), "--raw"}).json();
    const auto logits = from_value<std::vector<std::vector<std::vector<double>>>>(line["outputs"]["logits"]);
    std::array<double, 3> shared{};
    std::array<double, 3> both{};
    double pixels = 0;
    for (std::size_t pixel = 0; pixel < std::size_t{width} * height; ++pixel) {
      const int truth = class_at(image, int(pixel % width), int(pixel / width));
      if (truth < 0) continue;
      const auto power = [&](std::size_t label) {
        return std::exp(logits.at(label).at(pixel / width).at(pixel % width));
      };
      const auto chance = [&](std::size_t label) { return power(label) / (power(0) + power(1) + power(2)); };
      ++pixels;
      sum -= std::log(chance(std::size_t(truth)));
      shared.at(std::size_t(truth)) += chance(std::size_t(truth));
      ++both.at(std::size_t(truth));
      for (std::size_t label = 0; label < 3; ++label) both[label] += chance(label);
    }
    for (std::size_t label = 0; label < 3; ++label) {
      sum += 0.5 * pixels * (1 - (2 * shared[label] + 1) / (both[label] + 1)) / 3;
    }
    count += pixels;
  }
  EXPECT_NEAR(summary["metrics"]["val"]["loss"].real(), sum / count, 1e-4 * sum / count);
}

TEST_F(Unet, ThreeReplicasTakeTheStepOfOne) {
  for (const std::string backbone : {"resnet18", "resnet50"}) {
    const std::vector<std::string> changes{"backbone=" + backbone, "train.trainer.model.dice=1", plain_sgd};
    const Value one = segment(backbone, changes).json();
    const Value three = segment(backbone + "-3", changes, {"--replicas", "3"}).json();
    EXPECT_NEAR(metrics(backbone + "-3").at(0)["loss"].real(), metrics(backbone).at(0)["loss"].real(), 1e-5);
    EXPECT_NEAR(three["metrics"]["val"]["loss"].real(), one["metrics"]["val"]["loss"].real(), 1e-3);
    EXPECT_THAT(weights(backbone + "-3", "head.weight"),
                ::testing::Pointwise(::testing::FloatNear(1e-5F), weights(backbone, "head.weight")));
  }
}

TEST_F(Unet, WithoutValidationItPredictsTheWholePhotoAtTheScaleOfItsCrops) {
  const auto sides_after = [&](const std::string& run, const std::string& resize, const std::string& crop) {
    segment(run, {"val.evaluator.enabled=false", "train.resize={stage='resize', " + resize + "}",
                  "train.crop={stage='random_crop', size=32, " + crop + "}"});
    const Value logits = flowrun({"predict", run, "d/images/0.png", "--raw"}).json()["outputs"]["logits"].items()[0];
    return Size{int(logits.items()[0].size()), int(logits.size())};
  };
  EXPECT_EQ(sides_after("own", "scale=[1.0, 2.0]", "after='resize'"), (Size{width, height}));
  EXPECT_EQ(sides_after("twice", "shorter_side=74, scale=[0.5, 2.0]", "after='resize'"), (Size{2 * width, 2 * height}));
  EXPECT_EQ(sides_after("large", "scale=[1.5, 2.5]", "after='resize'"), (Size{2 * width, 2 * height}));
  EXPECT_EQ(sides_after("stretched", "size=40", "before='resize'"), (Size{40, 40}));
}

TEST_F(Unet, TakesRastersOfAnyScale) {
  std::vector<std::string> changes{"run.steps=30", "train.color_jitter.enabled=false", "train.affine.enabled=false"};
  for (const std::string chain : {"train", "val"}) {
    changes.push_back(chain + ".decoder={stage='raster_decoder', channels=1, dtype='uint16'}");
    changes.push_back(chain + ".normalize.enabled=false");
  }
  EXPECT_GT(segment("r", changes).json()["metrics"]["val"]["miou"].real(), 0.6);
  const Value line = flowrun({"predict", "r", "d/images/0.png", "--out", "drawn"}).json();
  for (const char* key : {"mask", "picture"}) EXPECT_EQ(cv::imread(line[key].text()).size(), cv::Size(width, height));
}

}  // namespace
}  // namespace flowrun::test
