// What changes from batch to batch or within one: spans of the run, `sizes` and `repeats`. Each of the 12 generated
// pictures has a class of its own, and one level.
#include <algorithm>
#include <set>

#include "tests/support/dumps.hpp"

namespace flowrun::test {
namespace {

class Schedules : public DumpTest {
 protected:
  Schedules() {
    for (int i = 0; i < 12; ++i) {
      folder.write(formatted("data/{:02}/{}.pgm", i, i), "P5 8 8 255\n" + std::string(64, char(40 + 5 * i)));
    }
    folder.write("g.toml", R"(run.epochs = 3
train = [
  { stage = "folder_reader", root = "data", shuffle = true },
  { stage = "decoder" },
  { stage = "resize", size = 8 },
  { stage = "gamma", probability = 1, power = [1.5, 3] },
  { stage = "normalize" },
  { stage = "batcher", size = 4 },
  { stage = "tally" },
  { stage = "all_reduce" },
  { stage = "checkpointer" },
])");
  }

  static std::vector<std::int64_t> labels_in(const fs::path& file, const std::string& name = "labels") {
    return stored_values<std::int64_t>(file, name);
  }
};

TEST_F(Schedules, ASpanSwitchesAtItsStepAndChangesNoDraw) {
  const Dump always = dump(9);
  const Dump never = dump(9, sets({"train.gamma.enabled=false"}));
  const std::vector<std::pair<std::vector<std::string>, std::string>> spans{
      {{"train.gamma.skip_first=2 steps"}, "xx======="},
      {{"train.gamma.skip_last=1 epoch"}, "======xxx"},
      {{"train.gamma.only_first=2 epochs"}, "======xxx"},
      {{"train.gamma.only_last=4 steps"}, "xxxxx===="},
      {{"train.gamma.skip_first=1 epoch", "train.gamma.skip_last=1 step"}, "xxx=====x"}};
  for (const auto& [keys, marks] : spans) {
    const Dump limited = dump(9, sets(keys) + Arguments{"--replicas", "2"});
    EXPECT_EQ(comparison(always, limited), marks) << keys[0];
    std::string opposite = marks;
    for (char& mark : opposite) mark = mark == 'x' ? '=' : 'x';
    EXPECT_EQ(comparison(never, limited), opposite) << keys[0];
  }
}

TEST_F(Schedules, OutsideItsSpanMixupGivesNoShareToANeighbour) {
  const Dump dumped = dump(9, sets({"train.gamma={stage='mixup', alpha=50, skip_last='2 steps'}"}));
  EXPECT_THAT(stored_values(dumped.files.at(6), "mixed_share"), ::testing::Each(::testing::Gt(0.2F)));
  EXPECT_THAT(stored_values(dumped.files.at(7), "mixed_share"), ::testing::Each(0.0F));
}

TEST_F(Schedules, AnotherSpanIsAnotherRun) {
  flowrun({"g.toml", "--json", "--out", "r", "--stop-after", "2"}).json();
  for (const std::string key : {"skip_first", "skip_last", "only_first", "only_last"}) {
    const Outcome outcome = flowrun({"g.toml", "--out", "r", "--set", "train.gamma." + key + "=1 epoch"});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, mentions("holds a different run", "train.gamma." + key));
  }
}

TEST_F(Schedules, ASpanIsRefusedWhereLaterStagesRelyOnTheNodeAndInValidation) {
  for (const std::string key : {"skip_first", "skip_last", "only_first", "only_last"}) {
    for (const std::string node : {"train.decoder", "train.normalize"}) {
      EXPECT_THAT(refusal(sets({node + "." + key + "=1 step"})), mentions(node, "`" + key + "`", "rely on"));
    }
  }
  folder.write("g.toml", read("g.toml") + R"(
val = [
  { stage = "folder_reader", root = "data" },
  { stage = "decoder" },
  { stage = "flip" },
  { stage = "normalize" },
  { stage = "batcher", size = 4 },
  { stage = "evaluator" },
])");
  EXPECT_THAT(refusal(Arguments{"--chain", "val"} + sets({"val.flip.skip_first=1 step"})),
              mentions("val.flip", "for validation"));
  EXPECT_THAT(refusal(Arguments{"--chain", "val"} + sets({"val.batcher.repeats=2"})),
              mentions("val.batcher", "would miss samples"));
}

TEST_F(Schedules, EachBatchTakesOneOfTheSizesOnAllReplicas) {
  for (const std::string stage : {"resize", "letterbox"}) {
    const Arguments graph = sets({"train.resize={stage='" + stage + "', sizes=[4, 6, 10]}", "run.epochs=10"});
    const Dump alone = dump(30, graph);
    EXPECT_EQ(comparison(alone, dump(30, graph + Arguments{"--replicas", "4"})), std::string(30, '='));
    std::set<std::size_t> pixels;
    for (const fs::path& file : alone.files) pixels.insert(stored_values(file, "image").size() / 4 / 3);
    EXPECT_THAT(pixels, ::testing::ElementsAre(16U, 36U, 100U));
  }
}

TEST_F(Schedules, RepeatsAreAugmentedAnewAndReachEverySampleInAsManyEpochs) {
  for (const int repeats : {2, 3}) {
    const Dump dumped = dump(2 * repeats, sets({"train.batcher.size=6", formatted("train.batcher.repeats={}", repeats),
                                                "train.gamma={stage='random_erase', probability=1, noise=true}"}));
    std::multiset<std::int64_t> seen;
    for (const fs::path& file : dumped.files) {
      const std::vector<std::int64_t> labels = labels_in(file);
      for (const std::int64_t label : labels) EXPECT_EQ(std::ranges::count(labels, label), repeats);
      seen.insert(labels.begin(), labels.end());
      const std::vector<float> levels = stored_values(file, "image");
      constexpr std::ptrdiff_t length = std::ptrdiff_t{3} * 8 * 8;
      std::set<std::vector<float>> images;
      for (auto first = levels.begin(); first != levels.end(); first += length) images.emplace(first, first + length);
      EXPECT_EQ(images.size(), 6);
    }
    for (std::int64_t label = 0; label < 12; ++label) EXPECT_EQ(int(seen.count(label)), repeats) << label;
  }
}

// With even sizes of batch and data set, no pair straddles two passes over the data.
TEST_F(Schedules, MixupNeverPairsARepeatedSampleWithItself) {
  for (const auto& [size, repeats] : {std::pair{4, 2}, {12, 2}, {12, 3}, {6, 2}}) {
    const Dump dumped =
        dump(12, sets({formatted("train.batcher.size={}", size), formatted("train.batcher.repeats={}", repeats),
                       "train.gamma={stage='mixup'}", "run.epochs=12"}));
    for (const fs::path& file : dumped.files) {
      const std::vector<std::int64_t> labels = labels_in(file);
      EXPECT_THAT(labels, ::testing::Pointwise(::testing::Ne(), labels_in(file, "mixed_labels")))
          << size << " samples, " << repeats << " repeats";
      EXPECT_EQ(std::ranges::count(labels, labels.at(0)), repeats);
    }
  }
}

}  // namespace
}  // namespace flowrun::test
