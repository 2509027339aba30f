// One pass over every sample of a data path, without its augmenters, as `check` makes it.
#pragma once

#include <functional>

#include "runtime/commands/check/statistics.hpp"
#include "runtime/setup/assembly.hpp"

namespace flowrun::runtime {

class Inspection {
 public:
  // The model's `task` may be null. All faults go to the assembly's findings.
  Inspection(Assembly& assembly, const DataPath& path, const Stage* task);
  Inspection(const Inspection&) = delete;
  Inspection& operator=(const Inspection&) = delete;

  void run(const std::function<bool()>& is_stopped);

  const DataPath& path() const { return path_; }
  const Statistics& statistics() const { return statistics_; }

  // Notes each of its samples that has the contents or the key of one in `training`.
  void note_leaks(const Inspection& training) const;

 private:
  // In place of a sample, so that a corpus of any size fits.
  struct Hashes {
    std::uint64_t key = 0;  // 0 if it is only a place
    std::uint64_t contents = 0;
    std::uint64_t whole = 0;
    bool is_sound = false;
  };

  struct Source {
    std::size_t decoder = 0;  // the node after which samples are counted; the reader if there is none
    bool has_keys = true;
    std::vector<Hashes> samples;
  };

  void see(std::size_t node, const Draw& draw, Record& sample);
  Hashes hashes_of(const Draw& draw, Record& sample) const;
  void note_leaks(const Inspection& training, std::uint64_t Hashes::* part, const char* kind, const char* noun) const;
  std::string name_of(const Draw& draw) const;

  Assembly& assembly_;
  DataPath path_;
  const Stage* task_;
  std::size_t task_node_ = 0;  // where it sees the samples
  Statistics statistics_;
  std::vector<Source> sources_;  // by reader
};

}  // namespace flowrun::runtime
