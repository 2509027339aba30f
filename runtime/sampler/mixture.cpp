#include "runtime/sampler/mixture.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/sampler/permutation.hpp"

namespace flowrun::runtime {

std::vector<std::int64_t> apportion(std::int64_t count, const std::vector<double>& shares) {
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  std::vector<std::int64_t> quotas;
  double so_far = 0;
  std::int64_t given = 0;
  for (const double share : shares) {
    so_far += share;
    quotas.push_back(std::llround(so_far / total * double(count)) - given);
    given += quotas.back();
  }
  return quotas;
}

Mixture Mixture::of(std::vector<Mixture> parts, const std::vector<double>& shares) {
  std::int64_t count = 0;
  for (const Mixture& part : parts) count += part.count;
  return with_quotas(std::move(parts), apportion(count, shares));
}

Mixture Mixture::with_quotas(std::vector<Mixture> parts, std::vector<std::int64_t> quotas) {
  Mixture result{.parts = std::move(parts), .quotas = std::move(quotas)};
  for (std::size_t i = 0; i < result.parts.size(); ++i) {
    result.ends.push_back(result.count += result.quotas.empty() ? result.parts[i].count : result.quotas[i]);
  }
  return result;
}

Draw Mixture::locate(std::int64_t pass, std::int64_t index, const Random& key) const {
  if (parts.empty()) return {reader, members.empty() ? index : members[std::size_t(index)], 0};
  const auto i = std::size_t(std::ranges::upper_bound(ends, index) - ends.begin());
  if (i > 0) index -= ends[i - 1];
  const Mixture& part = parts[i];
  const Random part_key = key.keyed(i);
  if (quotas.empty()) return part.locate(pass, index, part_key);
  // The part is an endless row of shuffled passes, from which each of ours takes its next quota.
  const std::int64_t drawn = pass * quotas[i] + index;
  const std::int64_t part_pass = drawn / part.count;
  const Random order = part_key.keyed("order").keyed(std::uint64_t(part_pass));
  return part.locate(part_pass, permute(drawn % part.count, part.count, order), part_key);
}

// Each part is spread evenly over the places that those before it have left.
Mixture::Turn Mixture::turn(std::int64_t pass, std::int64_t place, const Random& key) const {
  __extension__ using Wide = __int128;
  if (parts.empty()) return {this, pass, place, key};
  for (std::size_t i = 0;; ++i) {
    const std::int64_t begin = i > 0 ? ends[i - 1] : 0;
    const auto own_before = [&](std::int64_t end) {
      return std::int64_t(Wide{end} * (ends[i] - begin) / (count - begin));
    };
    const std::int64_t before = own_before(place);
    if (own_before(place + 1) > before) {
      const std::int64_t drawn = pass * (ends[i] - begin) + before;
      return parts[i].turn(drawn / parts[i].count, drawn % parts[i].count, key.keyed(i));
    }
    place -= before;
  }
}

}  // namespace flowrun::runtime
