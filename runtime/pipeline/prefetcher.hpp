// Runs a data path's readers. While their storage is slow, it reads ahead on the I/O pool, in place of the workers.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>

#include "runtime/pipeline/block_fetcher.hpp"
#include "runtime/pipeline/engine.hpp"
#include "runtime/pipeline/read_ahead.hpp"
#include "runtime/pipeline/work.hpp"

namespace flowrun::runtime {

class Prefetcher {
 public:
  // `resume` gets each chunk that was read ahead, and `spare` of them may wait for a worker.
  Prefetcher(Engine& engine, const DataPath& path, Work& work, int spare, std::function<void(ChunkPointer)> resume);

  // Reads that reader's samples of the chunk, on this thread.
  void read(std::size_t reader, Chunk& chunk);

  // Takes the chunk if a sample of it lies on slow storage, or in a block that is on its way.
  bool defer(Chunk& chunk);

  // A worker has started on a chunk that was read ahead.
  void release();

  // Reads give up rather than wait for the storage to come back, and no more start.
  void close() { closing_ = true; }
  bool is_closed() const { return closing_ || engine_.has_failed(); }

  // How many reads it keeps under way: 0 while all storage is fast.
  int window() const;
  bool is_reading() const { return reads_ > 0 || blocks_.is_fetching(); }

  BlockFetcher& blocks() { return blocks_; }

  // The reader that keeps workers idle while they have nothing else to wait for.
  std::optional<Obstacle> obstacle() const;

 private:
  struct Reader {
    ReadAhead read_ahead;
    std::optional<int> concurrency;
    // These keep that limit over the workers and the I/O pool together. GCC 14's semaphore can miss a release.
    std::mutex mutex;
    std::condition_variable turn_ended;
    int turns = 0;
  };

  int window_of(const Reader& reader) const;
  void start_reads();

  Engine& engine_;
  const DataPath& path_;
  Work& work_;
  int spare_;
  std::function<void(ChunkPointer)> resume_;
  std::deque<Reader> readers_;
  std::atomic<bool> closing_ = false;
  std::atomic<int> reads_ = 0;  // under way, on any thread
  BlockFetcher blocks_;

  // The window follows the latency, and the threshold of a limiter_node is fixed.
  mutable std::mutex mutex_;
  std::deque<ChunkPointer> waiting_;
  int on_pool_ = 0;
  int unreleased_ = 0;  // on the pool, or read and waiting for a worker
};

}  // namespace flowrun::runtime
