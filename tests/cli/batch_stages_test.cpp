// Stages on whole batches, on generated numbers.
#include <set>

#include "tests/support/dumps.hpp"

namespace flowrun::test {
namespace {

class BatchStages : public DumpTest {
 protected:
  using Column = std::vector<std::int64_t>;

  BatchStages() {
    folder.write("g.toml", R"(run.steps = 6
run.threads = 4
train = [
  { stage = "numbers", count = 9 },
  { stage = "batcher", size = 4 },
  { stage = "batch_probe" },
  { stage = "tally" },
  { stage = "all_reduce" },
  { stage = "checkpointer" },
])");
  }

  // Of all its batches.
  static Column column(const Dump& made, const std::string& name) {
    Column all;
    for (const fs::path& file : made.files) {
      std::ranges::copy(stored_values<std::int64_t>(file, name), std::back_inserter(all));
    }
    return all;
  }

  Outcome train(const std::vector<std::string>& changes) const {
    return flowrun(Arguments{"g.toml", "--fresh", "--json"} + sets(changes));
  }

  // Null if the list has none.
  static Value row_of(const Value& rows, const std::string& node) {
    const auto found = std::ranges::find(rows.items(), Value(node), [](const Value& row) { return row["node"]; });
    return found != rows.items().end() ? *found : Value();
  }

  const std::string second = "train.second={stage='batch_probe', after='batch_probe', field='other', times=10}";
};

TEST_F(BatchStages, TheyAddChangeAndRemoveFieldsInTheirOrder) {
  const Dump made = dump(3, sets({"train.batch_probe.plus=1", "train.batch_probe.drops=labels", second}));
  EXPECT_EQ(column(made, "index"), (Column{10, 20, 30, 40, 50, 60, 70, 80, 90}));
  EXPECT_EQ(column(made, "other").size(), 9);
  EXPECT_THROW(column(made, "labels"), Error);
  const Dump without_first = dump(1, sets({"train.batch_probe.plus=1", "train.batch_probe.enabled=false", second}));
  EXPECT_EQ(column(without_first, "index"), (Column{0, 10, 20, 30}));
}

// With three replicas, two have no sample of an epoch's last batch.
TEST_F(BatchStages, TheKeyGoesBySeedNodeEpochAndBatchAndNotByReplica) {
  const Dump made = dump(6, sets({second}));
  std::set<std::int64_t> draws;
  for (const Column& some :
       {column(made, "draw"), column(made, "other"), column(dump(6, sets({"run.seed=1"})), "draw")}) {
    draws.insert(some.begin(), some.end());
  }
  EXPECT_EQ(draws.size(), 3 * 6);
  EXPECT_EQ(comparison(made, dump(6, sets({second, "run.replicas=3"}))), "======");
}

TEST_F(BatchStages, ASpanLimitsOneThatKeepsTheFields) {
  const Arguments span = sets({"train.batch_probe.plus=100", "train.batch_probe.skip_first=2 steps"});
  EXPECT_THAT(refusal(span), mentions("train.batch_probe has `skip_first`", "rely on what it does"));
  EXPECT_EQ(column(dump(3, span + sets({"train.batch_probe.field=''"})), "index"),
            (Column{0, 1, 2, 3, 4, 5, 6, 7, 108}));
}

TEST_F(BatchStages, SlicesPassAtOnceUnlessTheConcurrencyForbidsIt) {
  dump(6, sets({"train.batch_probe.wants_company=true"}));
  dump(6, sets({"train.batch_probe.concurrency=1", "train.batch_probe.most_at_once=1", "train.batch_probe.delay=10"}));
}

TEST_F(BatchStages, TheTrainerGetsTheirBatchesAndTheRunTellsOfThem) {
  const Outcome outcome = train({"train.batch_probe.plus=100", "run.replicas=2"});
  const Value summary = outcome.json();
  EXPECT_THAT(outcome.err, mentions("train.batch_probe sees one replica's slice"));
  EXPECT_EQ(metrics(summary["folder"].text()).at(0)["loss"].real(), 100 + 101 + 102 + 103);
  EXPECT_EQ(row_of(summary["nodes"], "train.batch_probe")["samples"], Value(18));
  EXPECT_EQ(row_of(summary["graph"], "train.tally")["inputs"], Value::list({"train.batch_probe"}));
  EXPECT_TRUE(row_of(summary["graph"], "train.batch_probe")["load"].is_number());

  const Outcome other = train({"train.batch_probe.plus=200"});
  EXPECT_THAT(other.err, ::testing::Not(mentions("replica's slice")));
  const auto identity = [&](const Value& of) { return from_json(read(of["folder"].text() + "/run.json"))["identity"]; };
  EXPECT_EQ(identity(other.json())["train.batch_probe.plus"], Value(200));
}

TEST_F(BatchStages, TheVerdictNamesASlowOneWithItsTime) {
  const std::string slow = "train.batch_probe.delay=40";
  const std::string unsaved = "train.checkpointer.enabled=false";
  const Value alone = train({slow, unsaved, "run.threads=1"}).json()["bottleneck"];
  EXPECT_EQ(alone["node"].text(), "train.batch_probe") << to_json(alone);
  const Value limited = train({slow, unsaved, "run.steps=12", "train.batch_probe.concurrency=1"}).json()["bottleneck"];
  EXPECT_EQ(limited["node"].text(), "train.batch_probe");
  EXPECT_THAT(limited["advice"].text(), mentions("ms a sample and runs on 1 thread at most"));
  EXPECT_EQ(limited["flags"].texts(), sets({"train.batch_probe.concurrency=4"}));
}

TEST_F(BatchStages, CommandsWithoutATrainerRunThemToo) {
  const Value bench = flowrun({"bench", "g.toml", "--json", "--seconds", "0.05"}).json();
  EXPECT_GT(row_of(bench["nodes"], "train.batch_probe")["samples"].integer(), 0);
  const Value profile = flowrun({"profile", "g.toml", "--json", "--seconds", "0.2"}).json();
  EXPECT_GT(row_of(profile["nodes"], "train.batch_probe")["seconds_per_sample"].real(), 0);
  const Arguments check = Arguments{"check", "g.toml"} + sets({"train.tally.enabled=false"});
  EXPECT_EQ(flowrun(check).status, 0);
  EXPECT_THAT(flowrun(check + sets({"train.batch_probe.fault=throw"})).out, mentions("planted failure"));
}

TEST_F(BatchStages, AFaultStopsTheRunAndNamesNodeAndBatch) {
  for (const auto& [fault, message] : {std::pair("throw", "planted failure"),
                                       {"rows", "one row for each sample"},
                                       {"keys", "changes the batch's attribute \"keys\""}}) {
    const Outcome outcome = train({formatted("train.batch_probe.fault={}", fault)});
    EXPECT_GT(outcome.status, 0);
    EXPECT_THAT(outcome.err, mentions("train.batch_probe, at batch 0 of epoch 0", message));
  }
}

TEST_F(BatchStages, AWrongPlaceOrKeyIsRefused) {
  for (const char* place : {"before='batcher'", "after='tally'"}) {
    EXPECT_THAT(refusal(sets({formatted("train.x={{stage='batch_probe', {}}}", place)})),
                mentions("train.x cannot read from", "works on whole batches"));
  }
  const Arguments late = sets({"train.probe={stage='probe', after='batch_probe'}"});
  EXPECT_THAT(refusal(late), mentions("train.probe cannot read from", "belongs before the batcher"));
  EXPECT_THAT(flowrun(Arguments{"bench", "g.toml"} + late).err, mentions("belongs before the batcher"));
  EXPECT_THAT(flowrun(Arguments{"bench", "g.toml"} + sets({"train.batch_probe.stage=absent"})).err,
              mentions("there is no stage \"absent\""));
  EXPECT_THAT(refusal(sets({"train.batch_probe.queue=2"})), mentions("takes no `queue`", "give that to the batcher"));
  EXPECT_THAT(refusal(sets({"train.tally.from=batcher"})), mentions("train.batcher feeds several nodes"));
}

TEST_F(BatchStages, TheReferenceListsThemAsAKind) {
  EXPECT_EQ(flowrun({"stages", "batch_probe", "--json"}).json()["abilities"], Value::list({"batch_transform"}));
  EXPECT_THAT(flowrun({"stages", "batch_probe", "--markdown"}).out, mentions("## Stages on whole batches"));
  EXPECT_THAT(flowrun({"stages", "--json-schema"}).out, mentions("wants_company"));
}

TEST_F(BatchStages, VerificationGivesThemBatches) {
  const Outcome sound = flowrun({"stages", "batch_probe", "--verify"});
  EXPECT_EQ(sound.status, 0) << sound.out << sound.err;
  EXPECT_THAT(sound.out, mentions("it changes 12 of 12 batches"));
  const Outcome faulty = flowrun({"stages", "batch_probe", "--verify", "--set", "fault=rows"});
  EXPECT_EQ(faulty.status, 1);
  EXPECT_THAT(faulty.out, mentions("one row for each sample"));
}

}  // namespace
}  // namespace flowrun::test
