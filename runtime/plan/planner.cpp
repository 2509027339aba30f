#include "runtime/plan/planner.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/plan/permutation.hpp"

namespace flowrun::runtime {
namespace {

// Sample `index` of the mixture's pass number `pass`.
Draw locate(const Mixture& mixture, std::int64_t pass, std::int64_t index, const Random& key) {
  for (std::size_t i = 0; i < mixture.parts.size(); ++i) {
    const Mixture& part = mixture.parts[i];
    const std::int64_t length = mixture.quotas.empty() ? part.count : mixture.quotas[i];
    if (index >= length) {
      index -= length;
      continue;
    }
    const Random part_key = key.keyed(i);
    if (mixture.quotas.empty()) return locate(part, pass, index, part_key);
    // The part is an endless row of shuffled passes, from which each of ours takes the next `length` samples.
    const std::int64_t drawn = pass * length + index;
    const std::int64_t part_pass = drawn / part.count;
    const Random order = part_key.keyed("order").keyed(std::uint64_t(part_pass));
    return locate(part, part_pass, permute(drawn % part.count, part.count, order), part_key);
  }
  return {mixture.reader, index, 0};
}

}  // namespace

Mixture Mixture::of(std::vector<Mixture> parts, const std::vector<double>& shares) {
  Mixture result{.parts = std::move(parts)};
  for (const Mixture& part : result.parts) result.count += part.count;
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  double so_far = 0;
  std::int64_t given = 0;
  for (const double share : shares) {
    so_far += share;
    result.quotas.push_back(std::llround(so_far / total * double(result.count)) - given);
    given += result.quotas.back();
  }
  return result;
}

Planner::Planner(Mixture mixture, bool shuffle, const Random& key, std::int64_t batch_size)
    : mixture_(std::move(mixture)), shuffle_(shuffle), key_(key), batch_size_(batch_size) {}

Position Planner::after(Position position) const {
  return position.batch + 1 < batches_per_epoch() ? Position{position.epoch, position.batch + 1}
                                                  : Position{position.epoch + 1, 0};
}

std::vector<Draw> Planner::slice(Position position, int replica, int replicas) const {
  const std::int64_t start = position.batch * batch_size_;
  const std::int64_t size = std::min(batch_size_, mixture_.count - start);
  const auto boundary = [&](std::int64_t rank) {
    return start + rank * (size / replicas) + std::min(rank, size % replicas);
  };
  const Random order = key_.keyed("order").keyed(std::uint64_t(position.epoch));
  std::vector<Draw> draws;
  for (std::int64_t place = boundary(replica); place < boundary(replica + 1); ++place) {
    const std::int64_t index = shuffle_ ? permute(place, mixture_.count, order) : place;
    draws.emplace_back(locate(mixture_, position.epoch, index, key_)).position = place;
  }
  return draws;
}

}  // namespace flowrun::runtime
