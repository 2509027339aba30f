#pragma once

#include <algorithm>
#include <flowrun/replica.hpp>
#include <numeric>
#include <span>
#include <vector>

namespace flowrun::train {

// Every replica's numbers, by rank, by way of sums in which all the others add zeros.
inline std::vector<std::vector<std::int64_t>> gather(const Replica& replica, std::span<const std::int64_t> own) {
  std::vector<std::int64_t> lengths(std::size_t(replica.count));
  lengths[std::size_t(replica.rank)] = std::ssize(own);
  replica.sum(Tensor::over(std::span(lengths)));
  std::vector<std::int64_t> all(std::size_t(std::reduce(lengths.begin(), lengths.end())));
  std::ranges::copy(own, all.begin() + std::reduce(lengths.begin(), lengths.begin() + replica.rank));
  replica.sum(Tensor::over(std::span(all)));
  std::vector<std::vector<std::int64_t>> by_rank;
  for (auto next = all.begin(); const std::int64_t length : lengths) {
    by_rank.emplace_back(next, next + length);
    next += length;
  }
  return by_rank;
}

}  // namespace flowrun::train
