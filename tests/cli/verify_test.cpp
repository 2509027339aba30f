#include <algorithm>

#include "formats/json.hpp"
#include "tests/support/process.hpp"

namespace flowrun::test {
namespace {

class Verify : public CommandTest {
 protected:
  // Each check that has failed, with its message.
  std::string failures(const std::string& fault, const Arguments& prefix = {}) const {
    const Outcome outcome =
        Process(prefix + program() + Arguments{"stages", "culprit", "--verify", "--json", "--set", "fault=" + fault},
                folder.path())
            .wait();
    const Value result = from_json(outcome.out);
    EXPECT_EQ(outcome.status, result["passed"].flag() ? 0 : 1);
    std::string lines;
    for (const Value& check : result["checks"].items()) {
      if (check["status"] == Value("failed")) lines += check["check"].text() + ": " + check["message"].text() + "\n";
    }
    return lines;
  }

  // Returns how many there are.
  int expect_built_in_to_pass(std::initializer_list<Value> abilities) const {
    int count = 0;
    const Value stages = flowrun({"stages", "--json"}).json();
    for (const Value& stage : stages.items()) {
      const std::vector<Value>& own = stage["abilities"].items();
      const std::string& name = stage["name"].text();
      if (std::ranges::find_first_of(own, abilities) == own.end() || fs::exists(fixture_folder() / (name + ".so")) ||
          name == "torchscript") {
        continue;
      }
      const Outcome outcome = flowrun({"stages", name, "--verify"});
      EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
      EXPECT_THAT(outcome.out, mentions("determinism  passed", "restart      passed"));
      ++count;
    }
    return count;
  }
};

TEST_F(Verify, EveryBuiltInReaderPasses) { EXPECT_GE(expect_built_in_to_pass({"reader"}), 10); }

TEST_F(Verify, EveryBuiltInTransformBatcherAndObserverPasses) {
  EXPECT_GE(expect_built_in_to_pass({"transform", "pair_transform", "batcher", "observer"}), 22);
}

TEST_F(Verify, EveryBuiltInModelPasses) {
  REQUIRE_STAGE("trainer");
  EXPECT_GE(expect_built_in_to_pass({"model"}), 5);
}

TEST_F(Verify, ARaceIsFoundOnOneCoreToo) {
  EXPECT_EQ(failures("none"), "");
  EXPECT_THAT(failures("race"), ::testing::StartsWith("threads: on 4 threads at once, the sample"));
  EXPECT_THAT(failures("race", {"/usr/bin/taskset", "-c", std::to_string(::sched_getcpu())}),
              ::testing::StartsWith("threads: "));
}

TEST_F(Verify, ChanceOfItsOwnAndAMemoryOfOtherSamplesAreFound) {
  EXPECT_THAT(failures("own_seed"), mentions("determinism: in a second process", "the field \"image\"", "`random`"));
  EXPECT_THAT(failures("counter"), mentions("determinism: when repeated in another order"));
  EXPECT_THAT(failures("rare_counter"), mentions("determinism: when repeated in another order"));
}

TEST_F(Verify, StateThatIsNotLoadedIsFound) {
  EXPECT_THAT(failures("lost_state"), ::testing::StartsWith("restart: once it is loaded, its state is 0, and was 24"));
  EXPECT_THAT(flowrun({"stages", "step_counter", "--verify"}).out, mentions("passes", "from its saved state"));
}

TEST_F(Verify, EachLieOfASchemaIsFound) {
  const std::vector<std::pair<std::string, std::string>> lies{{"moves", "changes the field \"boxes\""},
                                                              {"resizes", "changes the size of \"image\""},
                                                              {"extra_field", "makes(\"extra\", Meaning::data)"},
                                                              {"lost_field", "removes(\"points\")"},
                                                              {"hidden_need", "only the fields that it declares"},
                                                              {"shared_write", "open it with `edit`"}};
  for (const auto& [fault, words] : lies) EXPECT_THAT(failures(fault), mentions("schema: ", words));
}

TEST_F(Verify, ACrashIsAFailureAlthoughOtherDataWouldWork) { EXPECT_THAT(failures("crash"), mentions("it crashes")); }

TEST_F(Verify, WhatCannotBeCheckedIsSaid) {
  EXPECT_THAT(flowrun({"stages", "all_reduce", "--verify"}).out, mentions("determinism  skipped", "cannot run alone"));
  const Outcome misspelt = flowrun({"stages", "flip", "--verify", "--set", "probabilty=1"});
  EXPECT_EQ(misspelt.status, 2);
  EXPECT_THAT(misspelt.err, mentions("did you mean \"probability\""));
  const std::string file = (fixture_folder() / "culprit.so").string();
  EXPECT_THAT(flowrun({"stages", file, "--verify", "--set", "size=1"}).err, mentions("culprit.so` lists them all"));
}

}  // namespace
}  // namespace flowrun::test
