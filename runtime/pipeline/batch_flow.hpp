// The stages on whole batches of a data path, as nodes of the engine's flow graph. Their messages are slices, whose
// number the batcher's queue limits.
#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "runtime/pipeline/prefetcher.hpp"

namespace flowrun::runtime {

class BatchFlow {
 public:
  // `finished` gets each slice that has passed all stages, on a worker. Once the prefetcher is closed, slices are left.
  BatchFlow(Engine& engine, const DataPath& path, const Work& work, const Prefetcher& prefetcher,
            std::function<void(Slice&)> finished);

  // For a slice that the batcher has finished.
  void submit(Slice& slice) { hand_on(0, slice); }

  // For the slices that it has, within each stage's limit.
  int usable_threads() const;

  // The last stage whose `concurrency` keeps a slice waiting.
  std::optional<Obstacle> obstacle() const;

  // How many slices must be in these stages at once, for them to have their share of the threads.
  int slices_at_once() const;

 private:
  struct Node {
    std::size_t place = 0;  // in the path
    int concurrency = 0;
    std::atomic<int> slices = 0;  // waiting or being worked on
    std::optional<tbb::flow::function_node<Slice*>> worker;
  };

  void hand_on(std::size_t number, Slice& slice);
  void run(std::size_t number, Slice& slice);

  Engine& engine_;
  const DataPath& path_;
  const Work& work_;
  const Prefetcher& prefetcher_;
  std::function<void(Slice&)> finished_;
  std::deque<Node> nodes_;
};

}  // namespace flowrun::runtime
