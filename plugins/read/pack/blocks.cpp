#include "plugins/read/pack/blocks.hpp"

#include <algorithm>
#include <map>

namespace flowrun::read {

PackBlocks::PackBlocks(const Pack& pack, std::size_t count, const std::function<std::size_t(std::size_t)>& place_of)
    : cache_([this, &pack](std::size_t block) {
        const auto& [shard, extent] = extents_[block];
        auto data = std::make_unique_for_overwrite<char[]>(extent.size);
        pack.shards().open(shard)->read(std::as_writable_bytes(std::span(data.get(), extent.size)), extent.offset);
        return data;
      }) {
  for (std::size_t index = 0; index < count; ++index) {
    const ShardExtent own = pack.extent_of(place_of(index));
    const auto goes_on = [&](const ShardExtent& block) {
      return block.shard == own.shard && block.extent.size < bytes && own.extent.offset >= block.extent.end() &&
             own.extent.offset - block.extent.end() < bytes;
    };
    if (extents_.empty() || !goes_on(extents_.back())) {
      extents_.push_back(own);
      ends_.emplace_back();
    }
    extents_.back().extent.size = own.extent.end() - extents_.back().extent.offset;
    ends_.back() = std::int64_t(index) + 1;
  }
}

std::int64_t PackBlocks::count_in(std::int64_t window) const {
  std::uint64_t total = 0;
  for (const ShardExtent& block : extents_) total += block.extent.size;
  const auto each = std::int64_t(total / std::max<std::size_t>(extents_.size(), 1));
  return std::max<std::int64_t>(1, window / std::max(each, bytes));
}

bool PackBlocks::overlap() const {
  std::map<std::size_t, std::uint64_t> shard_ends;
  std::uint64_t total = 0;
  for (const auto& [shard, extent] : extents_) {
    total += extent.size;
    shard_ends[shard] = std::max(shard_ends[shard], extent.end());
  }
  std::uint64_t stored = 0;
  for (const auto& [shard, end] : shard_ends) stored += end;
  return total > stored + stored / 2;
}

std::pair<HeldBytes, std::shared_ptr<const void>> PackBlocks::around(std::int64_t index) {
  const auto block = std::size_t(std::ranges::upper_bound(ends_, index) - ends_.begin());
  try {
    const std::shared_ptr<const Bytes> data = cache_.find(block);
    return {data ? HeldBytes{extents_[block].extent, data->get()} : HeldBytes(), data};
  } catch (const Unreadable&) {
    return {};  // the shard is cut short, which may have spared this sample
  }
}

}  // namespace flowrun::read
