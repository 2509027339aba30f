// eval, predict and export, on generated data.
#include <flowrun/geometry.hpp>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include "formats/json.hpp"
#include "formats/text.hpp"
#include "tests/support/process.hpp"
#include "tests/support/tensors.hpp"

namespace flowrun::test {
namespace {

class UsingARun : public CommandTest {
 protected:
  static std::vector<Value> answers_of(const Outcome& outcome) {
    std::vector<Value> lines;
    for (const std::string& line : split(trim(outcome.out), '\n')) lines.push_back(from_json(line));
    return lines;
  }

  // A red square on grey, off the middle of a wide picture.
  void write_square(const std::string& name, cv::Rect square = {250, 40, 110, 110}) const {
    cv::Mat picture(240, 400, CV_8UC3, cv::Scalar::all(120));
    cv::rectangle(picture, square, {0, 0, 255}, cv::FILLED);
    cv::imwrite(folder.write(name, "").string(), picture);
  }

  Value train_detector(const Arguments& flags = {}) const {
    return flowrun(Arguments{"builtin:ssd_voc", "--json", "--out", "r", "--threads", "1"} +
                   sets({"size=64", "run.steps=4", "val.voc_reader.split=val"}) + flags)
        .json();
  }

  std::string listing() const {
    std::string text;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder / "r")) {
      text += entry.path().string() + std::to_string(entry.last_write_time().time_since_epoch().count());
    }
    return text;
  }
};

TEST_F(UsingARun, EvalRepeatsTheRunsMetricsWithoutItsTrainingDataAndChangesNothing) {
  write_square("photos/a.jpg");
  folder.write("photos/a.xml",
               "<annotation><object><name>square</name><bndbox><xmin>251</xmin><ymin>41</ymin><xmax>360</"
               "xmax><ymax>150</ymax></bndbox></object></annotation>");
  const Value summary = train_detector(sets({"train.voc_reader.root=photos", "train.voc_reader.split=all",
                                             "train.flip={stage='negative'}", "val.evaluator.every=2 steps"}));
  fs::rename(folder / "photos", folder / "moved");
  const std::string before = listing();
  const Arguments without_plugins = Arguments{"/usr/bin/env", "-u", "FLOWRUN_PLUGIN_PATH"} + program();
  EXPECT_EQ(Process(without_plugins + Arguments{"eval", "r", "--json", "--threads", "1"}, folder.path())
                .wait()
                .json()["metrics"],
            summary["best"]["metrics"]);
  EXPECT_EQ(flowrun({"eval", "r", "--json", "--checkpoint", "2"}).json()["step"], Value(2));
  const Value last = flowrun({"eval", "r", "--json", "--checkpoint", "last", "--replicas", "3"}).json();
  EXPECT_NEAR(last["metrics"]["val"]["loss"].real(), summary["metrics"]["val"]["loss"].real(), 1e-4);
  EXPECT_EQ(flowrun(Arguments{"eval", "r", "--json"} + sets({"val.voc_reader.root=moved", "val.voc_reader.split=all"}))
                .json()["samples"],
            Value(1));
  EXPECT_THAT(flowrun({"eval", "r", "--checkpoint", "3"}).err, mentions("no checkpoint \"3\"", "best, last, 4, 2"));
  EXPECT_THAT(flowrun({"eval", "moved"}).err, mentions("not a run folder"));
  EXPECT_EQ(listing(), before);
}

TEST_F(UsingARun, ARunsOwnPluginPathCountsOnlyIfItIsGivenAgain) {
  const std::string path = "run.plugin_path=" + fixture_folder().string();
  train_detector(sets({path, "val.negative={stage='negative', after='resize'}"}));
  const Arguments command = Arguments{"/usr/bin/env", "-u", "FLOWRUN_PLUGIN_PATH"} + program() + Arguments{"eval", "r"};
  EXPECT_THAT(Process(command, folder.path()).wait().err, mentions("no stage \"negative\"", "run.plugin_path"));
  EXPECT_EQ(Process(command + sets({path}), folder.path()).wait().status, 0);
}

TEST_F(UsingARun, PredictGivesBoxesInTheOriginalsCoordinatesAndALinePerFile) {
  train_detector(sets({"run.steps=300", "train.expand.enabled=false", "train.iou_crop.enabled=false",
                       "val.flip={stage='flip', probability=1, after='decoder'}",
                       "val.crop={stage='center_crop', width=360, height=300, after='flip'}"}));
  write_square("in/2.jpg");
  write_square("in/deep/2.png");
  folder.write("in/10.jpg", "<html>");
  const Outcome outcome = flowrun({"predict", "r", "in", "--out", "drawn", "--replicas", "2", "--min-score", "0"});
  EXPECT_EQ(outcome.status, 2);
  const std::vector<Value> lines = answers_of(outcome);
  ASSERT_EQ(lines.size(), 3) << outcome.err;
  EXPECT_THAT(lines[1]["error"].text(), mentions("web page"));
  for (const Value& line : {lines[0], lines[2]}) {
    const Value& best = line["detections"].items().at(0);
    EXPECT_EQ(best["label"], Value(1));  // of circle, square and triangle
    const auto at = [&](std::size_t i) { return float(best["box"].items().at(i).real()); };
    EXPECT_GT(iou({at(0), at(1), at(2), at(3)}, {250, 40, 360, 150}), 0.6);
    EXPECT_EQ(cv::imread(line["picture"].text()).size(), cv::Size(400, 240));
  }
  EXPECT_NE(lines[0]["picture"], lines[2]["picture"]);
  EXPECT_THAT(flowrun({"predict", "r", "in", "--out", "in/drawn"}).err, mentions("among the inputs"));
  EXPECT_EQ(answers_of(flowrun({"predict", "r", "in/10.jpg"})).size(), 1);
  EXPECT_EQ(answers_of(flowrun({"predict", "r", "in/2.jpg", "--min-score", "1"})).at(0)["detections"].size(), 0);
}

TEST_F(UsingARun, TheValidationsStageOnBatchesActsInEvalPredictAndPreview) {
  const Arguments blanking = sets({"val.blank={stage='batch_probe', after='batcher', blanks=true}"});
  const Value metrics = train_detector(blanking)["best"]["metrics"];
  const Arguments eval{"eval", "r", "--json", "--threads", "1"};
  EXPECT_EQ(flowrun(eval).json()["metrics"], metrics);
  EXPECT_NE(flowrun(eval + sets({"val.blank.enabled=false"})).json()["metrics"], metrics);

  write_square("a.jpg");
  write_square("b.jpg", {20, 20, 60, 60});
  const Value detections = flowrun({"predict", "r", "a.jpg", "--min-score", "0"}).json()["detections"];
  EXPECT_GT(detections.size(), 0);
  EXPECT_EQ(flowrun({"predict", "r", "b.jpg", "--min-score", "0"}).json()["detections"], detections);

  const Arguments unnormalised = Arguments{"predict", "r", "a.jpg"} + sets({"val.normalize.enabled=false"});
  EXPECT_THAT(flowrun(unnormalised).err, mentions("not normalised as in training", "own_normalization"));
  EXPECT_EQ(flowrun(unnormalised).out, "");
  EXPECT_EQ(flowrun(unnormalised + sets({"val.evaluator.own_normalization=true"})).status, 0);

  flowrun({"preview", "builtin:ssd_voc", "--json", "--chain", "val", "--out", "plain.png"}).json();
  flowrun(Arguments{"preview", "builtin:ssd_voc", "--json", "--chain", "val", "--out", "blank.png"} + blanking).json();
  EXPECT_LT(fs::file_size(folder / "blank.png"), fs::file_size(folder / "plain.png"));
}

TEST_F(UsingARun, ARunWithoutValidationStillPredicts) {
  train_detector(sets({"val.voc_reader.enabled=false", "train.batch_probe={stage='batch_probe', after='batcher'}"}));
  write_square("a.jpg");
  EXPECT_THAT(flowrun({"predict", "r", "a.jpg"}).err, mentions("the inputs do not pass train.batch_probe"));
  EXPECT_GT(flowrun({"predict", "r", "a.jpg", "--min-score", "0"}).json()["detections"].size(), 0);
  EXPECT_THAT(flowrun({"eval", "r"}).err, mentions("no validation chain"));
}

TEST_F(UsingARun, ExportHasTheWeightsTheClassesAndThePreprocessing) {
  train_detector();
  flowrun({"export", "r", "--json"}).json();
  EXPECT_EQ(stored_values(folder / "r.safetensors", "heads.0.weight"),
            stored_values(folder / "r/checkpoints/best/model.safetensors", "heads.0.weight"));
  const Value metadata = SafetensorsFile(folder / "r.safetensors").metadata();
  EXPECT_EQ(metadata["classes"], Value(R"(["circle","square","triangle"])"));
  EXPECT_THAT(metadata["preprocessing"].text(), mentions("resize", "\"size\":64", "123.675"));
  EXPECT_THAT(flowrun({"export", "r"}).err, mentions("is there already"));
}

}  // namespace
}  // namespace flowrun::test
