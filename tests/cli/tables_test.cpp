// Images with a CSV table, from `init` to `predict`.
#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "tests/support/pictures.hpp"
#include "tests/support/process.hpp"

namespace flowrun::test {
namespace {

class Tables : public CommandTest {
 protected:
  void SetUp() override {
    ::setenv("HF_HUB_OFFLINE", "1", 1);
    ::setenv("HF_HOME", (folder / "hub").c_str(), 1);
  }

  // Twelve photos in d/train_images, and a row for each in d/train.csv.
  template <class Cells>
  void write_table(const std::string& headings, const Cells& cells) const {
    std::string table = "image," + headings + "\n";
    for (int i = 0; i < 12; ++i) {
      folder.write(formatted("d/train_images/{}.jpg", i), encode(scene({48, 40}, std::uint64_t(i)), ".jpg"));
      table += formatted("{},{}\n", i, cells(i));
    }
    folder.write("d/train.csv", table);
  }

  Outcome init() const { return flowrun({"init", "d", "--out", "g.toml", "--json", "--no-timing"}); }

  Value train() const {
    return flowrun(Arguments{"g.toml", "--out", "r", "--json"} + sets({"size=32", "run.epochs=1"}))
        .json()["metrics"]["val"];
  }
};

TEST_F(Tables, InitWritesItsDecisionsAndPassesOverMasksAndTheUnlabelledTest) {
  write_table("class,patient_id", [](int i) { return formatted("{},{}", i % 2, i / 2); });
  for (int i = 0; i < 12; ++i) {
    folder.write(formatted("d/train_images/{}.png", i), encode(cv::Mat(40, 48, CV_8UC3, cv::Scalar::all(0)), ".png"));
  }
  folder.write("d/test_images/0.jpg", encode(scene({48, 40}, 20), ".jpg"));
  folder.write("d/test.csv", "image,patient_id\n0,9\n");
  folder.write("d/sample_submission.csv", "image,class\n0,1\n");
  const Value result =
      flowrun({"init", "d", "--out", "g.toml", "--json", "--no-timing", "--holdout", "0.5", "--format", "csv"}).json();
  EXPECT_EQ(result["task"].text(), "classifier");
  EXPECT_EQ(result["samples"]["train"].integer() + result["samples"]["val"].integer(), 12);
  EXPECT_THAT(to_json(result["notes"]), mentions("for masks", "no labels from sample_submission.csv, test.csv"));
  EXPECT_THAT(read("g.toml"), mentions(R"(class_columns = ["class"])", R"(group_column = "patient_id")",
                                       R"(extension = "jpg")", R"(table = "train.csv")"));
}

TEST_F(Tables, SeveralLabelsTrainAndPredict) {
  write_table("a,b,split", [](int i) { return formatted("{},{},{}", i % 2, i % 3 == 0, i < 8 ? "train" : "val"); });
  EXPECT_EQ(init().json()["task"].text(), "multi-label classifier");
  EXPECT_THAT(train()["ap_by_class"].keys(), ::testing::ElementsAre("a", "b"));
  EXPECT_EQ(flowrun({"predict", "r", "d/train_images/0.jpg", "--min-score", "0"}).json()["classes"].size(), 2);
}

TEST_F(Tables, NumbersAreRegressedInTheirOwnUnitsWithoutCropsOrFlips) {
  write_table("mass,split", [](int i) { return formatted("{}.5,{}", 5000 + i % 4, i < 8 ? "train" : "val"); });
  EXPECT_EQ(init().json()["task"].text(), "regressor");
  EXPECT_THAT(read("g.toml"), ::testing::AllOf(::testing::ContainsRegex("random_crop[^\n]*enabled = false"),
                                               ::testing::ContainsRegex("flip[^\n]*enabled = false")));
  EXPECT_LT(train()["rmse"].real(), 50);
  EXPECT_THAT(flowrun(Arguments{"dump", "g.toml", "--out", "o"} + sets({"size=32", "train.flip.enabled=true"})).err,
              mentions("train.flip", "`targets` stay"));
}

}  // namespace
}  // namespace flowrun::test
