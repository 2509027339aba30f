// The processes of a run, and what the host itself exchanges among them. Without a launcher there is one, and no
// plugin is loaded to join them.
#pragma once

#include <exception>
#include <flowrun/processes.hpp>
#include <memory>
#include <vector>

#include "runtime/base/budget.hpp"
#include "runtime/cluster/launcher.hpp"
#include "runtime/plugin/stage.hpp"
#include "runtime/sample/record.hpp"

namespace flowrun::runtime {

class Cluster {
 public:
  // Refuses a launch whose tasks neither MPI nor TCP joins.
  Cluster();
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;

  const Placement& placement() const { return placement_; }
  int count() const { return processes().count(); }
  bool leads() const { return processes().rank() == 0; }

  // All processes make these calls in the same order, and none while a replica is in an exchange.

  // The first process gets the others' records, by rank from 1. They get none.
  std::vector<Record> gather(const Record& own) const;
  // All get the first's.
  Record broadcast(Record record) const;
  // Everyone's, by rank.
  std::vector<Value> share(const Value& own) const;

  // Refuses, naming what differs, unless all have the same flat table.
  void require_same(const Value& table) const;

  void set_timeout(double seconds) const;

  // Makes the others fail with this error, instead of waiting for this process. Any thread may call it.
  void abort(const std::exception& error) const;

  // The exit status for all. Throws if the first process does not answer.
  int leave(int status) const;

 private:
  const Processes& processes() const { return placement_.processes; }
  // `is_for(from, to)` says who sends to whom. The answer goes by rank.
  template <class IsFor>
  std::vector<std::string> send(std::string message, const IsFor& is_for) const;
  std::unique_ptr<Stage> create_joiner(const Launcher& launcher);
  void find_neighbours();

  Catalog catalog_;
  Findings findings_;
  std::unique_ptr<Stage> stage_;
  Placement placement_;
};

}  // namespace flowrun::runtime
