#include "runtime/pipeline/block_fetcher.hpp"

#include <algorithm>
#include <limits>

#include "runtime/base/storage/retry.hpp"

namespace flowrun::runtime {
namespace {

constexpr std::int64_t after_all_windows = std::numeric_limits<std::int64_t>::max();

}  // namespace

BlockFetcher::BlockFetcher(Engine& engine, const DataPath& path, const std::atomic<bool>& closing)
    : engine_(engine), sampler_(path.sampler), closing_(closing) {
  for (const auto& [number, order] : sampler_.block_orders()) {
    Reader& reader = readers_[number];
    reader.stage = path.nodes[path.readers[number].node].stage;
    reader.functions = &reader.stage->ability<flowrun_blocks>(FLOWRUN_BLOCKS);
    reader.unfetched = std::vector<std::atomic<int>>(path.readers[number].blocks->ends.size());
  }
}

BlockFetcher::~BlockFetcher() {
  for (auto& [number, reader] : readers_) release_before(after_all_windows, reader);
}

void BlockFetcher::start(Position from, std::int64_t batches) {
  batches_ = batches;
  for (auto& [number, reader] : readers_) {
    release_before(after_all_windows, reader);
    reader.next = from;
    reader.looked_at = 0;
    reader.lowest.clear();
    reader.highest = -1;
  }
}

void BlockFetcher::cover(std::int64_t first, std::int64_t end) {
  for (auto& [number, reader] : readers_) {
    while (!reader.lowest.empty() && reader.looked_at - std::ssize(reader.lowest) < first) reader.lowest.pop_front();
    while (reader.looked_at < batches_ &&
           (reader.looked_at < end || reader.lowest.empty() || reader.highest <= reader.lowest.front())) {
      look_at_batch(number, reader);
    }
    release_before(reader.lowest.empty() ? after_all_windows : reader.lowest.front(), reader);
  }
}

void BlockFetcher::look_at_batch(std::size_t number, Reader& reader) {
  std::optional<std::int64_t> lowest;
  const Stretch places = sampler_.places_of(reader.next);
  for (std::int64_t place = places.begin; place < places.end; ++place) {
    const Draw draw = sampler_.draw(reader.next.epoch, place);
    if (draw.reader != number) continue;
    lowest = std::min(lowest.value_or(draw.window), draw.window);
    reader.highest = std::max(reader.highest, draw.window);
    if (reader.held.contains(draw.window)) continue;
    for (const std::int64_t block :
         reader.held[draw.window] = sampler_.block_orders().at(number)->blocks_of(draw.window)) {
      reader.functions->hold(reader.stage->instance(), block, 1);
      enqueue(reader, block);
    }
  }
  reader.lowest.push_back(lowest.value_or(reader.highest));
  reader.next = sampler_.after(reader.next);
  ++reader.looked_at;
}

void BlockFetcher::release_before(std::int64_t window, Reader& reader) {
  for (; !reader.held.empty() && reader.held.begin()->first < window; reader.held.erase(reader.held.begin())) {
    for (const std::int64_t block : reader.held.begin()->second) {
      reader.functions->hold(reader.stage->instance(), block, -1);
    }
  }
}

void BlockFetcher::enqueue(Reader& reader, std::int64_t block) {
  constexpr int most_fetchers = 32;  // at 30 ms for 1 MiB, they fill a link of 8 Gbit/s
  ++reader.unfetched[std::size_t(block)];
  const std::scoped_lock lock(mutex_);
  waiting_.emplace_back(&reader, block);
  if (fetchers_ >= std::min(most_fetchers, (storage::concurrency() + 1) / 2)) return;
  ++fetchers_;
  engine_.run_blocking([this] { fetch_waiting(); });
}

// A read meets a failure again, and can name its sample.
void BlockFetcher::fetch_waiting() {
  const RetryScope scope(RetryScope::Task::sample, [this] { return closing_.load(); });
  std::unique_lock lock(mutex_);
  while (!waiting_.empty() && !closing_ && !engine_.has_failed()) {
    const auto [reader, block] = waiting_.front();
    waiting_.pop_front();
    lock.unlock();
    reader->functions->fetch(reader->stage->instance(), block);
    --reader->unfetched[std::size_t(block)];
    lock.lock();
  }
  --fetchers_;
}

}  // namespace flowrun::runtime
