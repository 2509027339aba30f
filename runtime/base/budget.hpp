// The cores and memory of a run, and each replica's share.
#pragma once

#include <algorithm>
#include <cstddef>
#include <flowrun/processes.hpp>
#include <functional>
#include <vector>

#include "runtime/base/keys.hpp"

namespace flowrun::runtime {

// Where this process stands among those of the run.
struct Placement {
  Processes processes;
  int on_host = 1;  // both count this one too
  int on_same_cores = 1;
  bool is_guest = false;  // of another program, whose thread pools are its own business

  // All processes call it, and get everyone's value, by rank.
  std::function<std::vector<Value>(const Value&)> share = [](const Value& own) { return std::vector{own}; };
};

// Threads and memory are this process's.
struct Budget {
  int threads = 1;
  int replicas = 1;        // in all
  std::size_t memory = 0;  // in bytes
  int processes = 1;
  int process = 0;
  int cores = 1;          // that it may use, whatever `threads` says
  int on_same_cores = 1;  // processes of the run

  int local_replicas() const { return replicas / processes; }
  int first_replica() const { return process * local_replicas(); }
  int threads_per_replica() const { return std::max(1, threads / std::max(1, local_replicas())); }
  std::string text() const;
};

// What [run] leaves open comes from the affinity mask, the cgroups and the machine, less the neighbours' shares.
// `devices` is how many this process has, or 0 on the CPU.
Budget make_budget(const RunKeys& run, const Placement& placement, int devices = 0);

// OpenMP, MKL and OpenCV size their pools from the environment as they load, so this comes before any stage.
void announce_to_libraries(const Budget& budget, const Placement& placement);

}  // namespace flowrun::runtime
