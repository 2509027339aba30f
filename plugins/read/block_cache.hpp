// The blocks that a reader has in memory: those that the host holds, and a few that were needed without that.
#pragma once

#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

namespace flowrun::read {

// Any thread may call it. Of those that need a block at once, one loads it.
template <class Block>
class BlockCache {
 public:
  using Load = std::function<Block(std::size_t)>;

  explicit BlockCache(Load load) : load_(std::move(load)) {}

  void hold(std::size_t block, int change) {
    const std::scoped_lock lock(mutex_);
    change_holds(block, change);
  }

  // Null unless it is held. A failure to load it is thrown for as long as it is.
  std::shared_ptr<const Block> find(std::size_t block) {
    std::unique_lock lock(mutex_);
    const auto found = slots_.find(block);
    const std::shared_ptr<Slot> slot = found != slots_.end() ? found->second : nullptr;
    lock.unlock();
    return slot ? loaded(block, slot) : nullptr;
  }

  // If it is not held, it stays until `spare` others have come in this way.
  std::shared_ptr<const Block> get(std::size_t block, std::size_t spare) {
    std::unique_lock lock(mutex_);
    if (!slots_.contains(block)) {
      for (; !spares_.empty() && spares_.size() >= spare; spares_.pop_front()) change_holds(spares_.front(), -1);
      change_holds(spares_.emplace_back(block), 1);
    }
    const std::shared_ptr<Slot> slot = slots_.at(block);
    lock.unlock();
    return loaded(block, slot);
  }

 private:
  struct Slot {
    int holds = 0;  // under the cache's lock, and the rest under its own
    std::mutex mutex;
    std::optional<Block> block;
    std::exception_ptr failure;
  };

  void change_holds(std::size_t block, int change) {
    std::shared_ptr<Slot>& slot = slots_[block];
    if (!slot) slot = std::make_shared<Slot>();
    slot->holds += change;
    if (slot->holds <= 0) slots_.erase(block);
  }

  std::shared_ptr<const Block> loaded(std::size_t block, const std::shared_ptr<Slot>& slot) const {
    const std::scoped_lock lock(slot->mutex);
    if (slot->failure) std::rethrow_exception(slot->failure);
    try {
      return {slot, slot->block ? &*slot->block : &slot->block.emplace(load_(block))};
    } catch (...) {
      slot->failure = std::current_exception();
      throw;
    }
  }

  Load load_;
  std::mutex mutex_;
  std::unordered_map<std::size_t, std::shared_ptr<Slot>> slots_;
  std::deque<std::size_t> spares_;
};

}  // namespace flowrun::read
