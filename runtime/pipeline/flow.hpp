// A data path as nodes of the engine's flow graph. Its stages up to the batcher are cut into segments wherever one sets
// a `queue` or a `concurrency`, and a chunk passes each segment as one task. Most graphs are a single segment.
#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "runtime/pipeline/batch_flow.hpp"
#include "runtime/pipeline/prefetcher.hpp"

namespace flowrun::runtime {

class Flow {
 public:
  // `finished` gets each slice whose batch is complete, on a worker.
  Flow(Engine& engine, const DataPath& path, Work& work, std::function<void(Slice&)> finished);

  // Starts on a slice with at least one sample. Slices are worked on in the order of these calls.
  void submit(Slice& slice);

  // Charges a stretch in which a replica has lacked its slice to whatever keeps threads idle now.
  void book_stall(Clock::duration time) const;

  const BatchFlow& batch_flow() const { return batch_flow_; }
  Prefetcher& prefetcher() { return prefetcher_; }
  const Prefetcher& prefetcher() const { return prefetcher_; }

 private:
  struct Segment {
    std::size_t begin = 0;  // its first node
    std::size_t end = 0;
    int concurrency = 0;
    int queue = 0;
    std::atomic<int> waiting = 0;
    std::atomic<int> running = 0;

    // Before any segment but the last, a chunk waits in `buffer` until `limiter` has a place in the next one's queue.
    std::optional<tbb::flow::queue_node<ChunkPointer>> buffer;
    std::optional<tbb::flow::limiter_node<ChunkPointer>> limiter;
    std::optional<tbb::flow::function_node<ChunkPointer>> worker;
  };

  void cut_into_segments(int default_queue);
  void enter(std::size_t number, const ChunkPointer& chunk);
  void run(std::size_t number, const ChunkPointer& chunk);
  std::size_t run_first(Chunk& chunk);
  void pass(const Segment& segment, Chunk& chunk);
  void arrive(Slice& slice, std::size_t samples);
  void free_place(std::size_t number);
  Obstacle obstacle() const;
  int usable_threads(std::size_t number) const;

  Engine& engine_;
  const DataPath& path_;
  Work& work_;
  Prefetcher prefetcher_;
  BatchFlow batch_flow_;
  std::atomic<std::int64_t> nanoseconds_per_sample_ = 0;  // of the last slice; 0 before the first
  std::deque<Segment> segments_;
};

}  // namespace flowrun::runtime
