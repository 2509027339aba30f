// What a run writes for people and for other programs. tests/viewers opens it with those.
#include <csignal>
#include <thread>

#include "formats/text.hpp"
#include "tests/support/runs.hpp"

namespace flowrun::test {
namespace {

class Reports : public Runs {
 protected:
  Value data_of(const std::string& file) const {
    const std::string page = read(file);
    const std::size_t start = page.find('>', page.find("id=\"runs\"")) + 1;
    return from_json(page.substr(start, page.find("</script>", start) - start));
  }
};

TEST_F(Reports, ThePageIsThereDuringTheRunAndHasEveryStepAfterARestart) {
  Process slow(slowly, folder.path());
  wait_for_steps("r", 4);
  while (!fs::exists(folder / "r/report.html")) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_EQ(data_of("r/report.html").items().at(0)["summary"]["status"], Value("running"));
  slow.signal(SIGKILL);
  slow.wait();
  run("r").json();
  const Value data = data_of("r/report.html").items().at(0);
  EXPECT_EQ(data["summary"]["status"], Value("done"));
  EXPECT_EQ(data["curves"].items().at(0)["steps"].size(), 30);
}

TEST_F(Reports, SeveralRunsGoOnOnePageAndStayAsTheyAre) {
  run("</script>").json();
  run("b", sets({"run.seed=2"})).json();
  const std::string before = read("b/report.html");
  flowrun({"report", "</script>", "b/", "--json"}).json();
  const Value runs = data_of("report.html");
  ASSERT_EQ(runs.size(), 2);
  EXPECT_THAT(runs.items()[0]["summary"]["folder"].text(), mentions("</script>"));
  EXPECT_EQ(runs.items()[1]["name"], Value("b"));
  EXPECT_THAT(flowrun({"report", "b", "--out", "b/report.html"}).err, mentions("a run's own page"));
  EXPECT_THAT(flowrun({"report", "nowhere"}).err, mentions("nowhere holds no run"));
  EXPECT_EQ(read("b/report.html"), before);
  folder.write("b/metrics.jsonl", "{\"step\":1}\noops\n");
  EXPECT_THAT(flowrun({"report", "b"}).err, mentions("metrics.jsonl:2", "remove that line"));
}

TEST_F(Reports, APageThatCannotBeWrittenDoesNotEndTheRun) {
  run("r", {"--stop-after", "3"}).json();
  fs::remove(folder / "r/report.html");
  folder.write("r/report.html/file", "");
  const Outcome outcome = run("r");
  EXPECT_EQ(outcome.json()["status"], Value("done"));
  EXPECT_THAT(outcome.err, mentions("report.html is incomplete"));
}

TEST_F(Reports, TheCsvFileHasTheLogsNumbersAlsoWhenAddedLater) {
  run("r", {"--stop-after", "4"}).json();
  run("r", sets({"train.csv={stage='csv', after='checkpointer'}"})).json();
  const std::vector<std::string> rows = split(trim(read("r/metrics.csv")), '\n');
  const std::vector<Value> lines = metrics("r");
  ASSERT_EQ(rows.size(), 31);
  const std::vector<std::string> headings = split(rows[0], ',');
  EXPECT_THAT(headings, ::testing::IsSupersetOf({"step", "loss", "val.loss"}));
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const std::vector<std::string> cells = split(rows[i + 1], ',');
    ASSERT_EQ(cells.size(), headings.size());
    for (std::size_t column = 0; column < cells.size(); ++column) {
      const std::string& name = headings[column];
      const Value& number = name.starts_with("val.") ? lines[i]["val"][name.substr(4)] : lines[i][name];
      EXPECT_EQ(cells[column], number.is_null() ? "" : to_json(number));
    }
  }
}

TEST_F(Reports, NeitherAnotherPageNorAStoppedRunsVerdictIsOverwritten) {
  const Arguments flags{"--stop-after", "3", "--threads", "1", "--threads", "2"};
  const Value summary = run("r", flags).json();
  EXPECT_EQ(summary["threads"], Value(2));
  EXPECT_EQ(run("r", flags).json(), summary);
  folder.write("report.html", "<p>mine");
  EXPECT_THAT(flowrun({"report", "r"}).err, mentions("is no report"));
  for (int turn = 0; turn < 2; ++turn) EXPECT_EQ(flowrun({"report", "r", "--out", "new.html"}).status, 0);
}

}  // namespace
}  // namespace flowrun::test
