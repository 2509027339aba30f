// What one process knows of the failures in a run, and when it gives up waiting for others. The caller serialises all
// calls but `set_timeout` and `raise_own`.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <flowrun/error.hpp>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/formatted.hpp"

namespace flowrun::reduce {

// It travels as it is.
struct Failure {
  flowrun_status status = FLOWRUN_FAILED;
  bool first_is_silent = false;
  std::array<char, 4000> message{};

  static Failure of(flowrun_status status, std::string_view text, bool first_is_silent = false) {
    Failure failure{status, first_is_silent};
    text.copy(failure.message.data(), failure.message.size() - 1);
    return failure;
  }
};

class Failures {
 public:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  void add_host(const char* name) { hosts_.emplace_back(name); }  // in the order of the ranks
  std::string name(int rank) const { return formatted("rank {} on {}", rank, hosts_[std::size_t(rank)]); }

  void set_timeout(double seconds) { timeout_ = seconds; }

  // False if this process has failed before. Its first failure never changes.
  bool set_own(const Failure& failure) {
    if (broken_) return false;
    own_ = failure;
    broken_ = true;
    return true;
  }

  const Failure& own() const { return own_; }
  bool broken() const { return broken_; }

  void raise_own() const {
    if (broken_) detail::raise(own_.status, own_.message.data());
  }

  void hear(int rank, Failure failure) {
    failure.message.back() = '\0';
    heard_[rank] = {failure, Clock::now()};
  }

  // What it has said itself, if it has had the time.
  Failure end_of(int rank) const {
    if (const auto heard = heard_.find(rank); heard != heard_.end()) return heard->second.first;
    return Failure::of(FLOWRUN_FAILED, name(rank) + " has ended, or cannot be reached\n  the same command resumes",
                       rank == 0);
  }

  // A process that failed after its part of a trade is no reason to give it up: the step can then still be saved.
  std::optional<Failure> reason_to_give_up(std::span<const int> awaited, Clock::duration idle) const {
    std::string silent;
    bool first_is_silent = false;
    for (const int rank : awaited) {
      if (const auto heard = heard_.find(rank); heard != heard_.end()) {
        if (Clock::now() - heard->second.second > std::chrono::milliseconds(100)) return heard->second.first;
      } else if (idle >= Seconds(timeout_.load())) {
        silent += (silent.empty() ? "" : ", ") + name(rank);
        first_is_silent = first_is_silent || rank == 0;
      }
    }
    if (silent.empty()) return std::nullopt;
    return Failure::of(FLOWRUN_FAILED,
                       formatted("nothing has come from {} for {:g} s\n  if it is only slow, raise the all_reduce "
                                 "node's `timeout`; the same command resumes",
                                 silent, timeout_.load()),
                       first_is_silent);
  }

  // A launcher kills all processes as soon as one has ended badly, so none may end while the first is still saving.
  Seconds patience_at_the_end(int own_rank) const {
    return Seconds(own_rank == 0 || own_.first_is_silent ? 1 : std::max(longest_solitary_work, timeout_.load()));
  }

 private:
  // In seconds, of what one process does alone: reading a data set at the start, or saving at the end.
  static constexpr double longest_solitary_work = 3600;

  std::vector<std::string> hosts_;                       // by rank
  std::atomic<double> timeout_ = longest_solitary_work;  // until the graph has its say
  std::atomic<bool> broken_ = false;
  Failure own_;
  std::map<int, std::pair<Failure, Clock::time_point>> heard_;  // by rank, with when it came
};

}  // namespace flowrun::reduce
