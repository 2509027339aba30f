// The report's charts and worst samples through a whole run, and what `predict` leaves out. `replay` is the model.
#include "formats/files.hpp"
#include "tests/support/data_sets.hpp"

namespace flowrun::test {
namespace {

class Mistakes : public DataSetTest {
 protected:
  static constexpr int photos = 29;

  // Each photo has a dog, which the model misses. It also makes up this many, so many photos are equally bad.
  static int made_up(int photo) { return photo * 5 % 7; }

  Mistakes() {
    for (int photo = 0; photo < photos; ++photo) {
      add(formatted("val/{:02}", photo), voc_object("dog", {"1", "1", "9", "9"}));
      for (int i = 0; i < made_up(photo); ++i) made_up_lines += formatted("{:02} 0.5 0.5 1 1 0.9 dog\n", photo);
    }
    folder.write("found.txt", made_up_lines);
    folder.write("g.toml", R"(run.steps = 3
train = [
  { stage = "voc_reader", root = "d", split = "val" },
  { stage = "decoder" },
  { stage = "batcher", size = 4 },
  { stage = "replay", file = "found.txt" },
  { stage = "all_reduce" },
  { stage = "checkpointer" },
]
val = [
  { stage = "voc_reader", root = "d", split = "val" },
  { stage = "decoder" },
  { stage = "batcher", size = 7 },
  { stage = "evaluator", every = "2 steps" },
])");
  }

  static Arguments into(const std::string& run) { return {"g.toml", "--json", "--out", run}; }
  Value analysis_of(const std::string& run) const { return from_json(read(run + "/samples.json"))["analysis"]["val"]; }

  std::string made_up_lines;
};

TEST_F(Mistakes, TheWorstAreThoseOfTheWholeSetOnAnyReplicasAndProcesses) {
  flowrun(into("one")).json();
  const Value analysis = analysis_of("one");
  EXPECT_EQ(analysis["step"], Value(3));
  std::vector<int> order;
  for (int count = 6; count >= 0; --count) {
    for (int photo = 0; photo < photos; ++photo) {
      if (made_up(photo) == count) order.push_back(photo);
    }
  }
  ASSERT_EQ(analysis["worst"].size(), 12);
  for (std::size_t place = 0; const Value& sample : analysis["worst"].items()) {
    const int photo = order[place++];
    EXPECT_EQ(sample["key"].text(), formatted("{:02}", photo));
    EXPECT_EQ(sample["badness"].real(), 1 + made_up(photo));
    EXPECT_EQ(sample["detections"].size(), made_up(photo));
    EXPECT_EQ(sample["boxes"].size(), 1);
    EXPECT_TRUE(sample["jpeg"].text().starts_with("/9j/"));
  }
  flowrun(into("three") + Arguments{"--replicas", "3"}).json();
  EXPECT_EQ(analysis_of("three"), analysis);
  flowrun_on(2, into("four") + Arguments{"--replicas", "4"}).json();
  EXPECT_EQ(analysis_of("four"), analysis);
}

TEST_F(Mistakes, EquallyBadSamplesRankInTheOrderOfTheData) {
  folder.write("found.txt", "");
  flowrun_on(2, into("r")).json();
  const Value worst = analysis_of("r")["worst"];
  ASSERT_EQ(worst.size(), 12);
  for (std::size_t i = 0; i < worst.size(); ++i) EXPECT_EQ(worst.items()[i]["key"].text(), formatted("{:02}", i));
}

TEST_F(Mistakes, OnlyThePageHoldsThemAndTheyLastUntilTheNextEvaluation) {
  const Arguments run = into("r") + sets({"run.steps=4"});
  flowrun(run + Arguments{"--stop-after", "2"}).json();
  flowrun(run + Arguments{"--stop-after", "3"}).json();
  EXPECT_EQ(analysis_of("r")["step"], Value(2));
  flowrun(run).json();
  EXPECT_EQ(analysis_of("r")["step"], Value(4));
  const auto lines = std::ranges::count(made_up_lines, '\n');
  const std::string counts = formatted(R"("counts":[[0,{}],[{},0]])", photos, lines);
  flowrun({"report", "r", "--json"}).json();
  for (const char* page : {"r/report.html", "report.html"}) EXPECT_THAT(read(page), mentions(counts, R"("worst":)"));
  for (const char* file : {"r/metrics.jsonl", "r/summary.json", "r/checkpoints/last/state.json"}) {
    for (const char* key : {"matrices", "plots", "worst"}) EXPECT_THAT(read(file), ::testing::Not(mentions(key)));
  }
}

TEST_F(Mistakes, ATaskOfAnEarlierSdkHasNone) {
  const Arguments earlier = sets({"train.replay.task=earlier_task"});
  EXPECT_EQ(flowrun(into("r") + earlier).json()["metrics"]["val"]["answer"], Value(42));
  EXPECT_TRUE(analysis_of("r").is_null());
  EXPECT_THAT(flowrun(Arguments{"check", "g.toml", "--json"} + earlier).out, mentions("seen_by_the_task"));
}

TEST_F(Mistakes, PredictPrintsAndDrawsTheSameBoxesFromAScoreOfThreeTenths) {
  const std::string photo = fs::canonical(folder / "d/val/00.jpg").string();
  folder.write("found.txt",
               formatted("{0} 0 0 0.4 0.4 0.7 dog\n{0} 0.5 0 0.9 0.4 0.3 dog\n{0} 0 0.5 0.9 0.9 0.29 dog\n", photo));
  flowrun(into("r")).json();
  const auto predicted = [&](const Arguments& flags) {
    const Value line = flowrun(Arguments{"predict", "r", photo, "--out", "drawn"} + flags).json();
    return std::pair(line["detections"].size(), read_file(line["picture"].text()));
  };
  const auto [count, picture] = predicted({});
  EXPECT_EQ(count, 2);
  EXPECT_EQ(predicted({"--min-score", "0.3"}).second, picture);
  for (const auto& [least, expected] : {std::pair{"0", 3}, {"0.7", 1}}) {
    const auto [other_count, other_picture] = predicted({"--min-score", least});
    EXPECT_EQ(other_count, expected);
    EXPECT_NE(other_picture, picture);
  }
}

}  // namespace
}  // namespace flowrun::test
