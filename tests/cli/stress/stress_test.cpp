// Random graphs, run in several legs with random settings, delays, faults and stops. A seed fixes all but the timing.
// FLOWRUN_STRESS_SEEDS=FIRST-LAST, or one number, takes other seeds.
#include <csignal>
#include <numeric>
#include <set>

#include "formats/json.hpp"
#include "formats/safetensors.hpp"
#include "tests/cli/stress/plan.hpp"
#include "tests/support/process.hpp"

namespace flowrun::stress {
namespace {

using namespace test;
using test::Arguments;

struct Saved {
  std::int64_t step = 0;
  std::int64_t weight = 0;
  Value owed;  // the chains whose evaluation has failed at that step
};

std::int64_t count_among(const Numbers& ids, const Numbers& wanted) {
  return std::ranges::count_if(ids, [&](std::int64_t id) { return std::ranges::count(wanted, id) > 0; });
}

// One seed.
class Round {
 public:
  Round(std::uint64_t seed, int most_processes, Arguments launcher)
      : scenario_(seed, most_processes), launcher_(std::move(launcher)) {}

  void play() {
    start(scenario_.plain(), "plain");
    ASSERT_EQ(outcome_.status, 0) << circumstances();
    plan_.emplace(scenario_, folder_ / "journal");
    ASSERT_FALSE(::testing::Test::HasFailure()) << circumstances();
    for (const Leg& leg : scenario_.legs()) {
      start(leg, "run");
      check_leg();
      ASSERT_FALSE(::testing::Test::HasFailure()) << circumstances();
      if (ended_well() && saved_.step == scenario_.steps()) break;
    }
    check_metrics();
    ASSERT_FALSE(::testing::Test::HasFailure()) << circumstances();
  }

 private:
  void start(const Leg& leg, const std::string& out) {
    leg_ = leg;
    fs::remove_all(folder_ / "journal");
    fs::create_directory(folder_ / "journal");
    folder_.write("graph.toml", leg.toml());
    // The watchdog. flowrun takes TERM for a request to stop, so a hang ends with the KILL.
    Arguments command{"/usr/bin/env", "timeout", "--verbose", "--kill-after=2", "40"};
    if (leg.processes > 1) command = command + launcher_ + Arguments{"-n", std::to_string(leg.processes)};
    command = command + Arguments{build_folder() / "bin/flowrun", "graph.toml", "--out", out};
    if (leg.stop_after) command = command + Arguments{"--stop-after", std::to_string(*leg.stop_after)};
    outcome_ = Process(command, folder_.path()).wait();
    history_ += "\n";
    for (const std::string& word : command) history_ += word + " ";
    history_ += "ended with " + std::to_string(outcome_.status) + ":\n" + outcome_.err;
  }

  std::string circumstances() const { return history_ + "\nthe last graph.toml:\n" + leg_.toml(); }
  std::vector<Numbers> journal(const std::string& name) const { return read_journal(folder_ / ("journal/" + name)); }
  bool ended_well() const { return outcome_.status == 0 || outcome_.status == 128 + SIGUSR1; }

  // In steps, or 0 if the replicas are synchronous.
  std::int64_t meeting_period() const {
    const Value period = leg_.nodes("all_reduce").at("train.all_reduce")["local_steps"];
    return period.is_null() || leg_.replicas() == 1 ? 0 : period.integer();
  }

  Saved read_checkpoint() const {
    const fs::path path = folder_ / "run/checkpoints/last/model.safetensors";
    if (!fs::exists(path)) return {};
    const SafetensorsFile file(path);
    std::array<std::int64_t, 2> state{};
    file.read(file.entries().at(0), Tensor::over(std::span(state)));
    return {state[0], state[1],
            from_json(read_file(path.parent_path() / "state.json"))["attributes"]["report"]["owed"]};
  }

  void check_leg() {
    ASSERT_THAT(outcome_.err, ::testing::Not(mentions("timeout: sending signal"))) << "it hangs";
    std::vector<Fault> struck = leg_.faults;
    std::erase_if(struck, [&](const Fault& fault) { return journal("struck-" + fault.node).empty(); });
    ASSERT_NO_FATAL_FAILURE(check_status(struck));

    const Saved before = std::exchange(saved_, read_checkpoint());
    ASSERT_GE(saved_.step, before.step);
    // Between their meetings, asynchronous replicas hold what no checkpoint has.
    exact_ = exact_ && (ended_well() || meeting_period() == 0);
    if (exact_) {
      EXPECT_EQ(saved_.weight, plan_->weight_after(saved_.step)) << "at step " << saved_.step;
    }
    check_samples();
    if (ended_well()) {
      check_orderly_end(!struck.empty(), before.owed);
    } else if (struck.size() == 1 && struck[0].act != "kill" && meeting_period() == 0 &&
               struck[0].node.find(".n") != std::string::npos) {
      const std::vector<Numbers> trained = journal("replica-0");
      if (!trained.empty()) {
        EXPECT_EQ(saved_.step, trained.back()[0]) << "a fault in the data has cost steps";
      }
    }
  }

  // Of two faults, either may win. A signal may come too late to matter.
  void check_status(const std::vector<Fault>& struck) const {
    const int status = outcome_.status;
    bool explained = status == 0 && std::ranges::count(struck, "signal", &Fault::act) == std::ssize(struck);
    for (const auto& [node, act] : struck) {
      const bool named = outcome_.err.find("planted in " + node + "!") != std::string::npos;
      explained = explained || (act == "fail" && status == 1 && named) || (act == "refuse" && status == 2 && named) ||
                  (act == "signal" && status == 128 + SIGUSR1) ||
                  (act == "kill" && (status == -SIGKILL || status == 128 + SIGKILL));
    }
    ASSERT_TRUE(explained) << "no fault that has struck explains this status and message";
  }

  // However the leg ended, what did arrive is right. The trainer itself checks that steps follow its checkpoint's.
  void check_samples() const {
    const auto parts = int(leg_.nodes("stress_trainer").at("train.trainer")["accumulate"].integer());
    for (int replica = 0; replica < leg_.replicas(); ++replica) {
      for (const Numbers& line : journal("replica-" + std::to_string(replica))) {
        ASSERT_EQ(line, plan_->line_of_step(line[0], replica, leg_.replicas(), parts)) << "replica " << replica;
      }
    }
    for (std::size_t chain = 1; chain < scenario_.chains.size(); ++chain) {
      for (const Numbers& line : journal(scenario_.chains[chain].name + ".evaluator")) {
        ASSERT_EQ(line, plan_->line_of_pass(chain)) << scenario_.chains[chain].name;
      }
    }
  }

  void check_orderly_end(bool signalled, const Value& owed) const {
    const Value summary = from_json(read_file(folder_ / "run/summary.json"));
    const std::int64_t from = summary["resumed_at"].integer();
    const std::int64_t to = summary["step"].integer();
    const std::int64_t last = std::max(from, std::min(scenario_.steps(), leg_.stop_after.value_or(scenario_.steps())));
    ASSERT_EQ(saved_.step, to);
    if (outcome_.err.find("it goes on without --stop-after") != std::string::npos) {
      ASSERT_GE(to, leg_.stop_after.value());
      ASSERT_EQ(journal("replica-0").size(), 0);
      return;  // the summary is an earlier leg's
    }
    ASSERT_TRUE(to == last || (to < last && signalled && outcome_.status != 0)) << "it ended at step " << to;
    for (int replica = 0; replica < leg_.replicas(); ++replica) {
      EXPECT_EQ(std::ssize(journal("replica-" + std::to_string(replica))), to - from) << "replica " << replica;
    }
    std::vector<Numbers> reports;
    for (std::int64_t step = from + 1; step <= to; ++step) reports.push_back({step});
    if (outcome_.status != 0) return check_stop(reports, from, owed);
    if (from == scenario_.steps()) reports.push_back({from});  // with the evaluation that was owed
    const bool makes_up = from < to && owed.size() > 0;
    std::vector<Numbers> observed = reports;
    if (makes_up) observed.insert(observed.begin(), Numbers{from});
    for (const auto& [id, node] : leg_.nodes("stress_observer")) EXPECT_EQ(journal(id), observed) << id;

    check_counts(summary, scenario_.chains[0], plan_->ids_of_steps(from, to));
    for (std::size_t chain = 1; chain < scenario_.chains.size(); ++chain) {
      const std::string id = scenario_.chains[chain].name + ".evaluator";
      Numbers ids;
      const std::int64_t passes = passes_due(reports, leg_.nodes("stress_evaluator").at(id)["every"].integer()) +
                                  (makes_up && owed.contains(scenario_.chains[chain].name) ? 1 : 0);
      EXPECT_EQ(std::ssize(journal(id)), passes) << id;
      for (int i = 0; i < passes; ++i) std::ranges::copy(plan_->ids_of_pass(chain), std::back_inserter(ids));
      if (from < to) check_counts(summary, scenario_.chains[chain], ids);
    }
  }

  // A signal may break the last evaluation off, which is then owed. Between two steps it has the last one reported
  // again. The counts also have what was fetched ahead, so they are not checked.
  void check_stop(const std::vector<Numbers>& reports, std::int64_t from, const Value& owed) const {
    for (const auto& [id, node] : leg_.nodes("stress_observer")) {
      std::vector<Numbers> observed = journal(id);
      if (observed.size() >= 2 && observed.back() == observed[observed.size() - 2]) observed.pop_back();
      const bool has_made_up = !observed.empty() && observed[0] == Numbers{from};
      EXPECT_TRUE(has_made_up == (owed.size() > 0) || reports.empty()) << id;
      if (has_made_up) observed.erase(observed.begin());
      EXPECT_EQ(observed, reports) << id;
    }
    for (const Chain& chain : std::span(scenario_.chains).subspan(1)) {
      const std::string id = chain.name + ".evaluator";
      const std::int64_t missing = passes_due(reports, leg_.nodes("stress_evaluator").at(id)["every"].integer()) +
                                   (owed.contains(chain.name) ? 1 : 0) - std::ssize(journal(id));
      EXPECT_TRUE(missing == 0 || (missing == 1 && saved_.owed.contains(chain.name)) || from == scenario_.steps())
          << id << " lacks " << missing;
    }
  }

  // An evaluation waits for the replicas' next meeting.
  std::int64_t passes_due(const std::vector<Numbers>& reports, std::int64_t every) const {
    std::int64_t passes = 0;
    bool due = false;
    for (const Numbers& report : reports) {
      due = due || report[0] % every == 0 || report[0] == scenario_.steps();
      const bool meets = meeting_period() == 0 || report[0] % meeting_period() == 0 || report == reports.back();
      if (meets && std::exchange(due, false)) ++passes;
    }
    return passes;
  }

  // Each of the planned `ids` was read, and then batched, or counted where it was dropped, or named in a finding.
  static void check_counts(const Value& summary, const Chain& chain, const Numbers& ids) {
    std::map<std::string, Value> counts;
    for (const Value& node : summary["nodes"].items()) counts[node["node"].text()] = node;
    for (const Value& node : chain.nodes) {
      if (node["enabled"] == Value(false)) continue;
      const std::string id = chain.name + "." + node["name"].text();
      const std::int64_t samples = counts.at(id)["samples"].integer();
      Numbers dropped;
      for (const Value& item : node["dropped"].items()) dropped.push_back(item.integer());
      EXPECT_EQ(counts.at(id)["dropped"].integer(), count_among(ids, dropped)) << id;
      if (node["stage"] == Value("batcher")) {
        EXPECT_EQ(samples, std::ssize(ids) - count_among(ids, chain.lost)) << id;
      }
      if (node["stage"] != Value("stress_reader")) continue;
      Numbers own(std::size_t(node["count"].integer()));
      std::iota(own.begin(), own.end(), node["first"].integer());
      EXPECT_EQ(samples, count_among(ids, own)) << id;
    }
    std::set<std::string> named;
    for (const Value& finding : summary["findings"].items()) named.insert(finding["message"].text());
    for (const std::int64_t id : chain.unreadable) {
      EXPECT_TRUE(named.contains(std::to_string(id)) || count_among(ids, {id}) == 0) << "no finding names " << id;
    }
  }

  void check_metrics() const {
    const Value summary = from_json(read_file(folder_ / "run/summary.json"));
    EXPECT_EQ(summary["status"].text(), "done");
    const Numbers ids = plan_->ids_of_steps(0, scenario_.steps());
    if (exact_) {
      EXPECT_EQ(summary["samples"].integer(), std::ssize(ids) - count_among(ids, scenario_.chains[0].lost));
    }
    std::istringstream lines(read_file(folder_ / "run/metrics.jsonl"));
    std::int64_t step = 0;
    for (std::string line; std::getline(lines, line);) ASSERT_EQ(from_json(line)["step"].integer(), ++step);
    EXPECT_EQ(step, scenario_.steps());
  }

  Scenario scenario_;
  Arguments launcher_;
  TemporaryFolder folder_;
  std::optional<Plan> plan_;
  Leg leg_;  // the latest
  Outcome outcome_;
  Saved saved_;
  bool exact_ = true;  // whether the weight can be predicted
  std::string history_;
};

class Stress : public CommandTest {
 protected:
  static void play_seeds(std::uint64_t first, std::uint64_t last, int most_processes) {
    if (const char* chosen = std::getenv("FLOWRUN_STRESS_SEEDS")) {
      const std::string range = chosen;
      first = std::stoull(range);
      last = range.find('-') == std::string::npos ? first : std::stoull(range.substr(range.find('-') + 1));
    }
    for (std::uint64_t seed = first; seed <= last && !::testing::Test::HasFailure(); ++seed) {
      SCOPED_TRACE("FLOWRUN_STRESS_SEEDS=" + std::to_string(seed));
      EXPECT_NO_THROW(Round(seed, most_processes, launcher()).play());
    }
  }
};

TEST_F(Stress, OneProcessNeitherHangsNorLosesASample) { play_seeds(1, 30, 1); }

TEST_F(Stress, SeveralProcessesNeitherHangNorLoseASample) { play_seeds(101, 103, 3); }

}  // namespace
}  // namespace flowrun::stress
