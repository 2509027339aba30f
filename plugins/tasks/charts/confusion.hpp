// How often each class is taken for each other one. Only pairs that occur take memory.
#pragma once

#include <flowrun/contracts/charts.hpp>
#include <map>

namespace flowrun::tasks {

class Confusion {
 public:
  static constexpr std::int64_t background = -1;

  void add(std::int64_t truth, std::int64_t prediction, std::int64_t count = 1) {
    counts_[{truth, prediction}] += count;
  }

  // By truth and prediction.
  const std::map<std::pair<std::int64_t, std::int64_t>, std::int64_t>& counts() const { return counts_; }

  // The classes of the commonest mistakes, and then the commonest of the rest; as many as a matrix has room for.
  std::vector<std::int64_t> most_confused() const;

  // Classes that have no room share one row and one column.
  contract::Matrix matrix(const std::vector<std::string>& names, bool with_background) const;

 private:
  static constexpr std::size_t most_classes = 20;

  std::map<std::pair<std::int64_t, std::int64_t>, std::int64_t> counts_;
};

}  // namespace flowrun::tasks
