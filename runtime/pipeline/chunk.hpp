// The messages of a pipeline.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <limits>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/base/counters.hpp"
#include "runtime/sample/record.hpp"
#include "runtime/sampler/sampler.hpp"

namespace flowrun::runtime {

struct Item {
  Draw draw;
  std::size_t slot = 0;
  std::optional<Record> sample;                 // empty once it is skipped
  const Record* kept = nullptr;                 // stands in for reading and decoding it
  std::vector<std::optional<Record>> branches;  // in a graph with forks: what each node has given

  // A partner goes no further than the node where it joins another item of its chunk.
  std::size_t joins_at = std::numeric_limits<std::size_t>::max();
  std::size_t owner = 0;
  std::optional<std::size_t> repeats;  // an earlier item, whose reading and decoding it shares

  bool is_partner() const { return joins_at != std::numeric_limits<std::size_t>::max(); }
};

struct Planned {
  std::int64_t index = 0;  // in its reader
  bool arrived = false;
};

// One replica's part of a batch. Nothing but its pipeline touches it once its last sample has arrived.
struct Slice {
  Position position;
  std::vector<Stretch> parts;    // the places in the epoch that fill its slots
  int group = 1;                 // each part starts with a group of that many places
  std::vector<Planned> planned;  // by slot
  Record batch;

  std::mutex beginning;
  std::atomic<bool> begun = false;
  std::vector<std::optional<Record>> placed;  // by slot, once it has begun; a skipped sample leaves a hole
  std::atomic<std::size_t> outstanding = 0;   // samples still on their way
  std::atomic<std::int64_t> nanoseconds = 0;  // that the workers have spent on them

  // Under the pipeline's lock.
  bool finished = false;
  Clock::time_point finished_at;
  bool uploaded = false;  // to its replica's device
};

// Neighbouring slots of a slice.
struct Chunk {
  Slice* slice = nullptr;
  std::size_t begin = 0;
  std::size_t end = 0;
  std::vector<Item> items;  // empty until a worker has drawn them; the partners come last
  bool is_prefetched = false;
};

using ChunkPointer = std::shared_ptr<Chunk>;

}  // namespace flowrun::runtime
