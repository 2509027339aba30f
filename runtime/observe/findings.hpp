// Everything that was repaired, skipped or noticed in the user's data.
#pragma once

#include <flowrun/setup.hpp>
#include <flowrun/value.hpp>
#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace flowrun::runtime {

class Findings {
 public:
  // Any thread may call it. False if an equal finding is there already.
  bool add(const Finding& finding);

  // Takes back what `list` gave in an earlier part of the run.
  void restore(const Value& list);

  // Those that were added since the last such call, as `list` has them.
  Value take_new();
  bool has_new() const;

  // Adds those of another process's list.
  void merge(const Value& list);

  // A table for each: kind, action, file, line, message, more.
  Value list() const;

  // A line for each kind, with its count and its first case.
  std::vector<std::string> lines() const;

 private:
  mutable std::mutex mutex_;
  std::set<Finding> findings_;
  std::vector<const Finding*> new_;
};

}  // namespace flowrun::runtime
