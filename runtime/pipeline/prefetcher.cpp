#include "runtime/pipeline/prefetcher.hpp"

#include <algorithm>

#include "runtime/base/storage/retry.hpp"

namespace flowrun::runtime {

Prefetcher::Prefetcher(Engine& engine, const DataPath& path, Work& work, int spare,
                       std::function<void(ChunkPointer)> resume)
    : engine_(engine),
      path_(path),
      work_(work),
      spare_(spare),
      resume_(std::move(resume)),
      blocks_(engine, path, closing_) {
  for (const PathReader& at : path.readers) {
    readers_.emplace_back().concurrency = path.nodes[at.node].node->concurrency();
  }
}

void Prefetcher::read(std::size_t reader, Chunk& chunk) {
  const PathReader& at = path_.readers[reader];
  const auto needs_storage = [&](const Item& item) { return item.draw.reader == reader && item.kept == nullptr; };
  if (std::ranges::none_of(chunk.items, needs_storage)) return work_.process(at.node, chunk);

  Reader& own = readers_[reader];
  const RetryScope scope(at.reads_inputs ? RetryScope::Task::input : RetryScope::Task::sample,
                         [this] { return closing_.load(); });
  double asleep = 0;
  if (const std::optional<int> most = own.concurrency) {
    std::unique_lock lock(own.mutex);
    own.turn_ended.wait(lock, [&own, limit = *most] { return own.turns < limit; });
    ++own.turns;
  }
  ++reads_;
  if (!is_closed()) engine_.attempt([&] { asleep = own.read_ahead.time([&] { work_.process(at.node, chunk); }); });
  --reads_;
  if (own.concurrency) {
    const std::scoped_lock lock(own.mutex);
    --own.turns;
    own.turn_ended.notify_one();
  }
  own.read_ahead.note(asleep);
  // Sleep on the I/O pool keeps no worker busy, so it is booked apart.
  if (!chunk.is_prefetched) return;
  NodeLoad& load = path_.nodes[at.node].stage->load;
  load.busy_nanoseconds -= std::int64_t(asleep * 1e9);
  load.storage_nanoseconds += std::int64_t(asleep * 1e9);
}

bool Prefetcher::defer(Chunk& chunk) {
  const auto is_slow = [&](const Item& item) {
    return item.kept == nullptr && (window_of(readers_[item.draw.reader]) > 0 || blocks_.is_awaited(item.draw));
  };
  if (std::ranges::none_of(chunk.items, is_slow)) return false;
  chunk.is_prefetched = true;
  const std::scoped_lock lock(mutex_);
  waiting_.push_back(std::make_shared<Chunk>(std::move(chunk)));
  start_reads();
  return true;
}

void Prefetcher::release() {
  const std::scoped_lock lock(mutex_);
  --unreleased_;
  start_reads();
}

// Under the lock. What waits when the storage turns fast is still read here.
void Prefetcher::start_reads() {
  const int most = std::max(1, window());
  for (; !waiting_.empty() && on_pool_ < most && unreleased_ < most + spare_ && !is_closed(); waiting_.pop_front()) {
    ++on_pool_;
    ++unreleased_;
    engine_.run_blocking([this, chunk = std::move(waiting_.front())] {
      for (std::size_t reader = 0; reader < readers_.size(); ++reader) read(reader, *chunk);
      resume_(chunk);
      const std::scoped_lock lock(mutex_);
      --on_pool_;
      start_reads();
    });
  }
}

int Prefetcher::window_of(const Reader& reader) const {
  const int wanted = reader.read_ahead.window(engine_.threads());
  return std::min(wanted, reader.concurrency.value_or(wanted));
}

int Prefetcher::window() const {
  int sum = 0;
  for (const Reader& reader : readers_) sum += window_of(reader);
  return sum;
}

std::optional<Obstacle> Prefetcher::obstacle() const {
  // Storage that has this many reads to serve would hardly be quicker with more.
  constexpr int plenty_of_reads = 32;
  const std::scoped_lock lock(mutex_);
  if (on_pool_ == 0) return std::nullopt;
  const auto slowest =
      std::ranges::max_element(readers_, {}, [&](const Reader& reader) { return reader.read_ahead.window(1); });
  const std::size_t node = path_.readers[std::size_t(slowest - readers_.begin())].node;
  if (on_pool_ >= std::min(slowest->read_ahead.window(engine_.threads()), plenty_of_reads)) {
    return Obstacle{node, Stall::storage};
  }
  if (!waiting_.empty() && slowest->concurrency) return Obstacle{node, Stall::concurrency};
  if (path_.batcher().keys.queue) return std::nullopt;
  return Obstacle{node, Stall::storage};
}

}  // namespace flowrun::runtime
