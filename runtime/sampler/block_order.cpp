#include "runtime/sampler/block_order.hpp"

#include <algorithm>
#include <mutex>

#include "runtime/sampler/permutation.hpp"

namespace flowrun::runtime {
namespace {

std::int64_t count_windows(const BlockLayout& layout, bool shuffle) {
  constexpr std::int64_t usual = 32;
  const std::int64_t at_once = layout.at_once == 0 ? usual : shuffle ? layout.at_once : (layout.at_once + 3) / 4;
  return (std::ssize(layout.ends) + at_once - 1) / at_once;
}

std::size_t index_before(const std::vector<std::int64_t>& starts, std::int64_t place) {
  return std::size_t(std::ranges::upper_bound(starts, place) - starts.begin()) - 1;
}

// Nothing can fetch a run's first window ahead. So it is shuffled in parts that double in size, and the first step
// waits only for the first of those. Returns the first and the end of the part that has the window's block `i`.
std::pair<std::size_t, std::size_t> opening_part(std::size_t i, std::size_t blocks) {
  constexpr std::size_t fewest = 16;
  for (; blocks / 2 >= fewest; blocks /= 2) {
    if (i >= blocks / 2) return {blocks / 2, blocks};
  }
  return {0, blocks};
}

}  // namespace

BlockOrder::BlockOrder(const Mixture& reader, bool shuffle, const Random& key)
    : reader_(reader.reader),
      layout_(reader.blocks),
      shuffle_(shuffle),
      key_(key),
      windows_(count_windows(*layout_, shuffle)) {}

std::shared_ptr<const BlockOrder::Pass> BlockOrder::pass_of(std::int64_t number) const {
  constexpr std::size_t most_kept = 4;
  if (!shuffle_) number = 0;
  if (const std::shared_lock lock(mutex_); passes_.contains(number)) return passes_.at(number);
  auto pass = std::make_shared<Pass>(Pass{{}, {0}});
  const std::int64_t count = std::ssize(layout_->ends);
  const Random order = key_.keyed("blocks").keyed(std::uint64_t(number));
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t block = pass->blocks.emplace_back(shuffle_ ? permute(i, count, order) : i);
    pass->starts.push_back(pass->starts.back() + layout_->ends[std::size_t(block)] - layout_->begin_of(block));
  }
  const std::scoped_lock lock(mutex_);
  if (passes_.size() >= most_kept) passes_.erase(passes_.begin());
  return passes_[number] = pass;
}

// The windows differ by one block at most, so that none mixes much less than the others.
std::size_t BlockOrder::first_of(std::int64_t window) const {
  return std::size_t(window * std::ssize(layout_->ends) / windows_);
}

Draw BlockOrder::at(const Pass& pass, std::int64_t place, std::int64_t window) const {
  const std::size_t i = index_before(pass.starts, place);
  const std::int64_t block = pass.blocks[i];
  return {
      .reader = reader_, .index = layout_->begin_of(block) + place - pass.starts[i], .block = block, .window = window};
}

Draw BlockOrder::draw(std::int64_t pass, std::int64_t place) const {
  const std::shared_ptr<const Pass> order = pass_of(pass);
  const std::size_t i = index_before(order->starts, place);
  const std::int64_t own = (std::int64_t(i + 1) * windows_ - 1) / std::ssize(layout_->ends);
  const std::int64_t window = pass * windows_ + own;
  if (!shuffle_) return at(*order, place, window);
  const auto [first, end] =
      window == 0 && windows_ > 1 ? opening_part(i, first_of(1)) : std::pair(first_of(own), first_of(own + 1));
  const std::int64_t begin = order->starts[first];
  const std::int64_t count = order->starts[end] - begin;
  return at(*order, begin + permute(place - begin, count, key_.keyed("samples").keyed(std::uint64_t(window))), window);
}

Draw BlockOrder::draw_from(std::int64_t window, Random& random) const {
  const std::shared_ptr<const Pass> order = pass_of(window / windows_);
  const std::int64_t own = window % windows_;
  return at(*order, random.integer(order->starts[first_of(own)], order->starts[first_of(own + 1)] - 1), window);
}

std::vector<std::int64_t> BlockOrder::blocks_of(std::int64_t window) const {
  const std::shared_ptr<const Pass> order = pass_of(window / windows_);
  const std::int64_t own = window % windows_;
  return {order->blocks.begin() + std::ptrdiff_t(first_of(own)),
          order->blocks.begin() + std::ptrdiff_t(first_of(own + 1))};
}

}  // namespace flowrun::runtime
