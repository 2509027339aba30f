// Keeps a run's report.html fresh, from a thread of its own. If that fails, the run goes on.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include "runtime/commands/report/page.hpp"
#include "runtime/sample/record.hpp"
#include "runtime/setup/replica_plan.hpp"

namespace flowrun::runtime {

class Reporter {
 public:
  Reporter(ReplicaPlan& plan, const std::filesystem::path& folder);

  // Takes a few of its samples for the page. Number 0 replaces the chain's earlier ones.
  void show(const DataPath& path, const Record& slice, int number);

  // Replaces the chain's charts and worst samples.
  void show_analysis(const DataPath& path, std::int64_t step, Value analysis);

  // After the first step, and then every ten seconds, or less often if the page is costly.
  bool is_due() const { return Clock::now() >= due_.load(); }
  void refresh(Value summary);

  // Writes it for the last time, and returns whether there is one.
  bool finish(const Value& summary);

 private:
  void serve(const std::stop_token& closing);
  bool write(const Value& summary, const Value& samples);
  void complain(const std::exception& error);

  ReplicaPlan& plan_;
  std::filesystem::path folder_;
  RunPage page_;
  std::map<const DataPath*, std::unique_ptr<Stage>> interpreters_;
  Value gathered_;  // `chains` and `analysis`, each by chain, as in samples.json
  bool has_new_samples_ = false;
  std::atomic<Clock::time_point> due_;
  std::atomic<bool> has_complained_ = false;

  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::optional<Value> summary_;
  Value samples_;  // null once they are written
  std::jthread thread_;
};

}  // namespace flowrun::runtime
