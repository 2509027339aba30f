// Has readers fetch their blocks one window ahead of the batches, and let go of them once those are taken.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "runtime/pipeline/engine.hpp"
#include "runtime/setup/data_path.hpp"

namespace flowrun::runtime {

class BlockFetcher {
 public:
  BlockFetcher(Engine& engine, const DataPath& path, const std::atomic<bool>& closing);
  ~BlockFetcher();
  BlockFetcher(const BlockFetcher&) = delete;
  BlockFetcher& operator=(const BlockFetcher&) = delete;

  // One thread at a time may call these two. Batches are counted from `from`. Those before `first` have been taken,
  // and those before `end` may be in the pipeline.
  void start(Position from, std::int64_t batches);
  void cover(std::int64_t first, std::int64_t end);

  // Whether reading it would wait for its block.
  bool is_awaited(const Draw& draw) const {
    return draw.block >= 0 && readers_.at(draw.reader).unfetched[std::size_t(draw.block)] > 0;
  }

  bool is_fetching() const { return fetchers_ > 0; }

 private:
  struct Reader {
    const Stage* stage = nullptr;
    const flowrun_blocks* functions = nullptr;
    std::vector<std::atomic<int>> unfetched;                 // by block
    std::map<std::int64_t, std::vector<std::int64_t>> held;  // the blocks of each window

    Position next;                    // the first batch that has not been looked at
    std::int64_t looked_at = 0;       // batches
    std::deque<std::int64_t> lowest;  // the first window of each of those that is not yet taken
    std::int64_t highest = -1;
  };

  void look_at_batch(std::size_t number, Reader& reader);
  static void release_before(std::int64_t window, Reader& reader);
  void enqueue(Reader& reader, std::int64_t block);
  void fetch_waiting();

  Engine& engine_;
  const Sampler& sampler_;
  const std::atomic<bool>& closing_;
  std::map<std::size_t, Reader> readers_;
  std::int64_t batches_ = 0;

  std::mutex mutex_;
  std::deque<std::pair<Reader*, std::int64_t>> waiting_;
  std::atomic<int> fetchers_ = 0;
};

}  // namespace flowrun::runtime
