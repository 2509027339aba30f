// Neighbouring samples of a pack, which one read fetches.
#pragma once

#include "plugins/read/block_cache.hpp"
#include "plugins/read/pack/pack.hpp"

namespace flowrun::read {

class PackBlocks {
 public:
  // A block is at least this large, unless its shard ends. It decides the order of a `shuffle_window`.
  static constexpr std::int64_t bytes = 1 << 20;

  // `place_of` gives the place in the pack of each of `count` samples.
  PackBlocks(const Pack& pack, std::size_t count, const std::function<std::size_t(std::size_t)>& place_of);

  const std::vector<std::int64_t>& ends() const { return ends_; }

  // How many of them make that many bytes, on average. At least one.
  std::int64_t count_in(std::int64_t window) const;

  // As in a tar file where the members of each sample lie far apart. Its blocks would fetch each byte many times.
  bool overlap() const;

  void hold(std::size_t block, int change) { cache_.hold(block, change); }
  void fetch(std::size_t block) { cache_.find(block); }

  // The block of a sample, and what keeps it in memory. Empty unless it is held.
  std::pair<HeldBytes, std::shared_ptr<const void>> around(std::int64_t index);

 private:
  using Bytes = std::unique_ptr<char[]>;

  std::vector<std::int64_t> ends_;
  std::vector<ShardExtent> extents_;
  BlockCache<Bytes> cache_;
};

}  // namespace flowrun::read
