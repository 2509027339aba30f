// What the folders beside this file hold was released, so it never changes. A later release adds folders.
// cli/pack_test.cpp reads the packs.
#include <algorithm>
#include <set>

#include "formats/files.hpp"
#include "formats/json.hpp"
#include "formats/safetensors.hpp"
#include "formats/text.hpp"
#include "runtime/base/keys.hpp"
#include "runtime/graph/defaults.hpp"
#include "tests/support/process.hpp"

namespace flowrun::test {
namespace {

using ::testing::ElementsAre;

fs::path frozen(const std::string& name) { return project_folder() / "tests/compat" / name; }

class Compatibility : public CommandTest {
 protected:
  template <class T>
  std::vector<T> dumped(const std::string& out, const std::string& name) const {
    const SafetensorsFile file(folder / out / "batch-000000.safetensors");
    const auto entry = std::ranges::find(file.entries(), name, &SafetensorsFile::Entry::name);
    if (entry == file.entries().end()) throw Error("there is no field " + name);
    std::vector<T> values(entry->shape.elements());
    file.read(*entry, {values.data(), DType::of<T>(), entry->shape});
    return values;
  }
};

TEST_F(Compatibility, APluginOfTheFirstCInterfaceRuns) {
  folder.write("g.toml", "train = [{stage='first_reader', levels=100}, {stage='batcher', size=4}]");
  const Value findings = flowrun({"dump", "g.toml", "--out", "d", "--json"}).json()["findings"];
  EXPECT_THAT(to_json(findings), mentions("\"line\":7", "the last one is"));
  EXPECT_THAT(dumped<float>("d", "boxes"), ElementsAre(3, 0, 4, 2, 3, 0, 4, 2, 3, 0, 4, 2));
  const std::vector<float> image = dumped<float>("d", "image");
  EXPECT_THAT(std::vector(image.begin() + 48, image.begin() + 52), ElementsAre(123, 122, 121, 120));
  EXPECT_THAT(flowrun({"stages", "first_reader", "--verify"}).out, mentions("passes", "from its saved state"));
}

TEST_F(Compatibility, AStageOfTheFirstSdkCompilesAndRuns) {
  folder.write("g.toml",
               "train = [{stage='first_reader'}, {stage='first_augmenter', fill=9}, {stage='batcher', size=1}]");
  flowrun({"dump", "g.toml", "--out", "d", "--json"}).json();
  const std::vector<float> image = dumped<float>("d", "image");
  EXPECT_THAT(std::vector(image.begin(), image.begin() + 5), ElementsAre(255, 4, 6, 8, 9));
  EXPECT_THAT(dumped<std::int64_t>("d", "count"), ElementsAre(1));
}

TEST_F(Compatibility, TheFirstGraphsGiveTheSameSamplesAndLabels) {
  REQUIRE_STAGE("trainer");
  const Value cases = from_json(read_file(frozen("graphs-1/batches.json")));
  for (int number = 0; const Value& batch : cases.items()) {
    const std::string out = std::to_string(number++);
    const std::string graph = frozen("graphs-1/" + batch["graph"].text()).string();
    flowrun({"dump", graph, "--chain", batch["chain"].text(), "--set", batch["set"].text(), "--out", out, "--json"})
        .json();
    const SafetensorsFile file(folder / out / "batch-000000.safetensors");
    EXPECT_EQ(file.metadata()["keys"], batch["keys"]) << graph;
    EXPECT_EQ(Value::list(dumped<std::int64_t>(out, batch["field"].text())), batch["values"]) << graph;
  }
}

void list_keys(const Value& declarations, const std::string& owner, std::set<std::string>& lines) {
  for (const Value& declaration : declarations.items()) {
    const std::string path = owner + "." + declaration["name"].text();
    const Value migrated = runtime::defaults_of_format_1()[path];
    lines.insert(path + " " + declaration["type"].text() + " " +
                 to_json(migrated.is_null() ? declaration["default"] : migrated));
    for (const Value& choice : declaration["choices"].items()) lines.insert(path + " takes " + to_json(choice));
    list_keys(declaration["parameters"], path, lines);
  }
}

// Runs of format 1 recorded no defaults, so one that changes must be in their migration.
TEST_F(Compatibility, EveryReleasedKeyKeepsItsTypeAndChoicesAndOldRunsTheirDefaults) {
  REQUIRE_STAGE("trainer");
  std::set<std::string> present;
  const Value stages = flowrun({"stages", "--json"}).json();
  for (const Value& stage : stages.items()) list_keys(stage["parameters"], stage["name"].text(), present);
  list_keys(runtime::declarations_of<runtime::RunKeys>(), "[run]", present);
  list_keys(runtime::declarations_of<runtime::NodeKeys>(), "[node]", present);
  list_keys(runtime::declarations_of<runtime::ReaderKeys>(), "[reader]", present);
  for (const std::string& line : lines_of(trim(read_file(frozen("names-1/keys.txt"))))) {
    EXPECT_TRUE(present.contains(line)) << line;
  }
}

TEST_F(Compatibility, EveryReleasedCommandKeepsItsFlags) {
  for (const std::string& line : lines_of(trim(read_file(frozen("names-1/flags.txt"))))) {
    const std::vector<std::string> words = split(line, ' ');
    const Outcome offered = flowrun({"completion", "--line", "flowrun " + words[0] + " --"});
    EXPECT_THAT(lines_of(offered.out), ::testing::IsSupersetOf(words.begin() + 1, words.end())) << words[0];
  }
}

TEST_F(Compatibility, EveryReleasedGraphKeepsItsVariablesAndNodes) {
  for (const std::string& line : lines_of(trim(read_file(frozen("names-1/graphs.txt"))))) {
    const std::vector<std::string> words = split(line, ' ');
    std::string offered;
    for (const char* chain : {"", "train.", "val."}) {
      offered += flowrun({"completion", "--line", "flowrun builtin:" + words[0] + " --set " + chain}).out;
    }
    EXPECT_THAT(lines_of(offered), ::testing::IsSupersetOf(words.begin() + 1, words.end())) << words[0];
  }
}

TEST_F(Compatibility, ARunOfTheFirstFormatIsUsedAndResumed) {
  REQUIRE_STAGE("trainer");
  fs::copy(frozen("run-1"), folder / "r", fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  const Value stopped = from_json(read("r/summary.json"));
  const double error = stopped["metrics"]["val"]["rmse"].real();
  EXPECT_NEAR(flowrun({"eval", "r", "--json"}).json()["metrics"]["val"]["rmse"].real(), error, 1e-4 * error);
  flowrun({"export", "r", "--out", "m.safetensors", "--json"}).json();
  flowrun({"report", "r", "--json"}).json();

  const Value resumed = flowrun({"r/graph.toml", "--out", "r", "--json"}).json();
  EXPECT_EQ(resumed["resumed_at"], stopped["step"]);
  flowrun({"r/graph.toml", "--out", "unbroken", "--json"}).json();
  const double loss = metrics("unbroken").back()["loss"].real();
  EXPECT_NEAR(metrics("r").back()["loss"].real(), loss, 1e-3 * loss);
}

// Its data, which is generated, names the classes zebra, Ant, ant, moth, crane and crane. Its weights are too large to
// keep, so the first steps make them again.
TEST_F(Compatibility, AYoloRunOfTheFirstFormatKeepsItsSortedClasses) {
  REQUIRE_STAGE("trainer");
  fs::copy(frozen("yolo-run-1"), folder.path(), fs::copy_options::recursive);
  const std::string run = "runs/mine-99be85";
  const std::string description = read(run + "/run.json");
  EXPECT_EQ(flowrun({"mine.toml", "--stop-after", "2", "--json"}).json()["step"], Value(2));
  folder.write(run + "/run.json", description);

  const Outcome spelt_out = flowrun(Arguments{"mine.toml"} + sets({"train.decoder.alpha=composite"}));
  EXPECT_THAT(spelt_out.err, mentions("a new run starts", "train.decoder.alpha"));

  const Arguments by_name = sets({"train.yolo_reader.classes=['Ant', 'crane', 'moth', 'zebra']",
                                  "val.yolo_reader.classes=['Ant', 'crane', 'moth', 'zebra']",
                                  "train.yolo_reader.class_ids=by_name", "val.yolo_reader.class_ids=by_name"});
  flowrun(Arguments{"mine.toml", "--out", "sorted", "--stop-after", "2", "--json"} + by_name).json();
  const Outcome predicted = flowrun({"predict", run, "data/images/val/val0.png", "--min-score", "0"});
  EXPECT_THAT(predicted.out, mentions("\"class\""));
  EXPECT_EQ(predicted.out, flowrun({"predict", "sorted", "data/images/val/val0.png", "--min-score", "0"}).out);
  EXPECT_EQ(flowrun({"eval", run, "--json"}).json()["metrics"],
            flowrun({"eval", "sorted", "--json"}).json()["metrics"]);

  EXPECT_EQ(flowrun({"mine.toml", "--json"}).json()["resumed_at"], Value(2));
  flowrun(Arguments{"mine.toml", "--out", "sorted", "--json"} + by_name).json();
  EXPECT_EQ(read(run + "/metrics.jsonl"), read("sorted/metrics.jsonl"));
  EXPECT_THAT(from_json(read(run + "/run.json"))["classes"].texts(), ElementsAre("Ant", "crane", "moth", "zebra"));

  flowrun({"mine.toml", "--out", "new", "--stop-after", "1", "--json"}).json();
  EXPECT_THAT(from_json(read("new/run.json"))["classes"].texts(),
              ElementsAre("zebra", "Ant", "ant", "moth", "crane", "crane"));
}

}  // namespace
}  // namespace flowrun::test
