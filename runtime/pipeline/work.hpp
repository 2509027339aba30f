// What each kind of node does with a chunk, and what becomes of a sample that cannot be read.
#pragma once

#include <oneapi/tbb/concurrent_unordered_map.h>

#include <deque>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "runtime/pipeline/chunk.hpp"
#include "runtime/setup/data_path.hpp"

namespace flowrun::runtime {

class Work {
 public:
  explicit Work(const DataPath& path);

  // The samples that go through the stages together: as many as the readers ask for, whole pairs, and all repeats.
  std::size_t chunk_size() const { return chunk_size_; }

  // The slot after that many such groups from `begin` on. The first may be short, since a slice can start among
  // repeats.
  std::size_t chunk_end(const Slice& slice, std::size_t begin, std::size_t chunks = 1) const;

  // Any thread may call these, each with a chunk of its own. A node leaves the samples of other readers alone.
  void draw(Chunk& chunk) const;
  void process(std::size_t node, Chunk& chunk);

  // Makes the batch, once all its samples have been through all nodes.
  void finish(Slice& slice) const;

  // Applies a stage on whole batches to a finished slice that has samples.
  void transform_batch(std::size_t node, Slice& slice) const;

  // The samples that were skipped since the last such call, for the first process to merge with its own.
  Value take_new_skips();
  void merge_skips(const Value& skips);

  // Refuses too many of them: under `check`, which waits for the end to count them, and once they are merged.
  void judge_skipped() const;

 private:
  struct NodeState {
    const void* ability = nullptr;
    const flowrun_partners* partners = nullptr;
    bool takes_pairs = false;
    std::vector<bool> readers;  // whose samples come by

    // The one store of decoded samples: by reader, then index. Nothing leaves it, and looking one up takes no lock.
    std::deque<tbb::concurrent_unordered_map<std::int64_t, Record>> kept;
  };

  Item& add_item(Chunk& chunk, const Draw& draw) const;
  void draw_partners(Chunk& chunk, std::size_t owner) const;
  bool acts(const PathNode& at, const Slice& slice) const;
  static Random random_for(const PathNode& at, const Slice& slice, const Item& item);

  bool passes(std::size_t node, const Item& item) const;
  void take_inputs(std::size_t node, Item& item) const;
  void read(const PathNode& at, Item& item);
  void process(std::size_t node, Chunk& chunk, Item& item);
  flowrun_status apply(std::size_t node, Chunk& chunk, Item& item) const;
  void transform(std::size_t node, Chunk& chunk, Item& item);
  void transform_pairs(std::size_t node, Chunk& chunk);
  void transform_pair(std::size_t node, const Slice& slice, std::span<Item> pair);
  void show(const PathNode& at, Item& item) const;
  void place(const PathNode& at, Slice& slice, Item& item);

  // False if the sample is gone. Any other failure is thrown.
  bool survives(flowrun_status status, const PathNode& at, Item& item);
  void skip(const Record& sample, const std::string& reason);

  const DataPath& path_;
  bool maps_back_;  // whether batches get `to_original`
  bool has_forks_ = false;
  bool takes_partners_ = false;
  bool shares_sources_ = false;  // several images of a chunk may show one file
  std::size_t chunk_size_ = 1;
  std::deque<NodeState> nodes_;                          // up to the batcher
  std::map<std::string, Normalization> normalizations_;  // by field
  mutable std::mutex mutex_;
  std::vector<std::map<std::int64_t, Finding>> skipped_;  // by reader
  Value new_skips_ = Value::list();                       // each is its reader, index, file and reason
};

}  // namespace flowrun::runtime
