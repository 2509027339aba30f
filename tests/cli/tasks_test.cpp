// Tasks as plugins. The SDK's example `counting` stands for a third party's, and `replay` for a model that names it.
#include "formats/files.hpp"
#include "formats/formatted.hpp"
#include "tests/support/data_sets.hpp"

namespace flowrun::test {
namespace {

using ::testing::ElementsAre;

class Tasks : public DataSetTest {
 protected:
  // The images have 1 and 3 objects, and the model is sure of 2 and 0.
  Tasks() {
    add("val/a", voc_object("dog"));
    add("val/b", voc_object("dog") + voc_object("dog", {"1", "1", "9", "9"}) + voc_object("dog", {"5", "5", "9", "9"}));
    std::string found = "b 0 0 1 1 0.2 dog\n";
    for (const std::string& key : {std::string("a"), fs::canonical(folder / "d/val/a.jpg").string()}) {
      found += formatted("{0} 0 0 0.5 0.5 0.9 dog\n{0} 0.5 0.5 1 1 0.8 dog\n", key);
    }
    folder.write("found.txt", found);
    folder.write("g.toml", R"(run.steps = 2
train = [
  { stage = "voc_reader", root = "d", split = "val" },
  { stage = "decoder" },
  { stage = "batcher", size = 2 },
  { stage = "replay", file = "found.txt", task = "counting" },
  { stage = "checkpointer" },
]
val = [
  { stage = "voc_reader", root = "d", split = "val" },
  { stage = "decoder" },
  { stage = "batcher", size = 1 },
  { stage = "evaluator", every = "1 step" },
])");
  }

  const Arguments train{"g.toml", "--out", "r", "--json"};
  const Arguments plugin_path = sets({"run.plugin_path=" + (build_folder() / "lib").string()});
};

TEST_F(Tasks, AThirdPartysTaskIsEvaluatedAndPredicts) {
  const Value summary = flowrun(train + plugin_path).json();
  EXPECT_EQ(summary["task"], Value("counting"));
  EXPECT_THAT(summary["metrics"]["val"].keys(), ElementsAre("count_error", "loss"));
  EXPECT_EQ(summary["metrics"]["val"]["count_error"].real(), (1 + 3) / 2.0);
  EXPECT_THAT(read("r/report.html"), mentions(R"("count_error":"Miscount")"));
  EXPECT_EQ(flowrun(Arguments{"eval", "r", "--json"} + plugin_path).json()["metrics"], summary["metrics"]);

  const Arguments predict = Arguments{"predict", "r", "d/val/a.jpg"} + plugin_path;
  const Value prediction = flowrun(predict).json();
  EXPECT_THAT(prediction.keys(), ElementsAre("file", "count"));
  EXPECT_EQ(prediction["count"], Value(2));
  EXPECT_THAT(flowrun(predict + Arguments{"--out", "drawn"}).err, mentions("cannot be drawn"));
  EXPECT_THAT(flowrun(predict + Arguments{"--text"}).err, mentions("this model makes none"));
}

TEST_F(Tasks, WithoutItsPluginATaskHasOnlyALossAndRawOutputs) {
  const Outcome outcome = flowrun(train);
  EXPECT_THAT(outcome.json()["metrics"]["val"].keys(), ElementsAre("loss"));
  EXPECT_THAT(outcome.err, mentions("the task \"counting\" has no plugin", "counting.so"));
  EXPECT_THAT(flowrun({"predict", "r", "d/val/a.jpg"}).json()["outputs"].keys(), ElementsAre("detections"));
}

TEST_F(Tasks, AStoredRunsReportHasTheTitlesOfItsMetrics) {
  flowrun(train + sets({"train.replay.task=detection"})).json();
  flowrun({"report", "r", "--json"}).json();
  EXPECT_THAT(read("report.html"), mentions(R"("map50":"mAP@0.5")"));
}

TEST_F(Tasks, TheRuntimeNamesNoTaskAndNoModelOutsideInit) {
  const Value stages = flowrun({"stages", "--json"}).json();
  std::vector<std::string> names;
  for (const Value& stage : stages.items()) {
    const std::vector<std::string> abilities = stage["abilities"].texts();
    if (std::ranges::count(abilities, "task") + std::ranges::count(abilities, "model") > 0) {
      names.push_back(stage["name"].text());
    }
  }
  ASSERT_THAT(names, ::testing::IsSupersetOf({"classification", "detection", "regression", "translation"}));
  for (const fs::path& file : fs::recursive_directory_iterator(project_folder() / "runtime")) {
    if (!fs::is_regular_file(file) || file.parent_path().filename() == "init") continue;
    const std::string source = read_file(file);
    for (const std::string& name : names) {
      for (const char quote : {'"', '\'', '`'}) {
        EXPECT_EQ(source.find(quote + name + quote), std::string::npos) << file << " names " << name;
      }
    }
  }
}

}  // namespace
}  // namespace flowrun::test
