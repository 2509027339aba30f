#include "runtime/device/staging.hpp"

#include <algorithm>
#include <flowrun/error.hpp>
#include <functional>
#include <utility>

namespace flowrun::runtime {
namespace {

// With DLPack's alignment, and an address of its own even if it is empty.
std::size_t staged_size(std::size_t bytes) { return (std::max<std::size_t>(bytes, 1) + 255) / 256 * 256; }

// Buffers that shared one count of owners would look like copies of one field, which are copied before each write.
Buffer part_of(const Buffer& whole, std::byte* first) {
  return {first, [owner = whole](std::byte* /*part*/) mutable { owner.reset(); }};
}

}  // namespace

// Null if there is no room.
std::byte* StagingBlock::advance(std::size_t bytes) {
  const std::scoped_lock lock(block_mutex_);
  if (staged_size(bytes) > supply_.capacity - used_) return nullptr;
  if (!pinned_) pinned_ = supply_.pinned->acquire(supply_.capacity);
  return pinned_.get() + std::exchange(used_, used_ + staged_size(bytes));
}

Buffer StagingBlock::acquire(std::size_t bytes) {
  std::byte* const first = advance(bytes);
  return first != nullptr ? part_of(pinned_, first) : allocate_buffer(bytes);
}

bool StagingBlock::holds(const std::byte* memory) const {
  const std::less<> before;
  return !before(memory, pinned_.get()) && before(memory, pinned_.get() + used_);
}

bool StagingBlock::has_room_for(std::span<const Piece> pieces) const {
  std::size_t needed = used_;
  for (const Piece piece : pieces) needed += holds(piece.data()) ? 0 : staged_size(piece.size());
  return needed <= supply_.capacity;
}

Buffer StagingBlock::place(Piece piece) {
  const std::byte* first = piece.data();
  if (!holds(first)) {
    std::byte* const room = advance(piece.size());
    if (room == nullptr) throw Error("a slice has more pieces than its pinned block was measured for");
    std::ranges::copy(piece, room);
    first = room;
  }
  if (!twin_) twin_ = supply_.device->acquire(supply_.capacity);
  return {twin_, twin_.get() + (first - pinned_.get())};
}

// Freeing stalls the devices, so blocks get a quarter to spare, and grow only a few times in a run.
std::shared_ptr<StagingBlock> StagingPool::take(std::span<const StagingBlock::Piece> pieces) {
  constexpr std::size_t least_capacity = std::size_t{1} << 20U;
  std::size_t needed = 0;
  for (const StagingBlock::Piece piece : pieces) needed += staged_size(piece.size());
  StagingBlock::Supply outgrown;  // freed after the lock is released
  const std::scoped_lock lock(mutex_);
  if (needed > supply_.capacity) {
    std::swap(outgrown, supply_);
    supply_ = {std::max(least_capacity, needed + needed / 4), port_->make_pool(true), port_->make_pool(false)};
  }
  return std::make_shared<StagingBlock>(supply_);
}

}  // namespace flowrun::runtime
