#include "runtime/pipeline/flow.hpp"

#include <algorithm>
#include <utility>

namespace flowrun::runtime {
namespace {

namespace flow = tbb::flow;

// TBB queues a task in a few tenths of a microsecond, one at a time. Cheap samples therefore share a task of this
// length.
constexpr std::int64_t task_nanoseconds = 200'000;

int default_queue(const Engine& engine) { return std::max(4, 2 * engine.threads()); }

// A reader has nothing to queue, and a batcher's `queue` counts batches.
std::optional<int> queue_of(const PathNode& at) {
  return at.stage != nullptr && at.node->role == Role::transform ? at.node->keys.queue : std::nullopt;
}

}  // namespace

Flow::Flow(Engine& engine, const DataPath& path, Work& work, std::function<void(Slice&)> finished)
    : engine_(engine),
      path_(path),
      work_(work),
      prefetcher_(engine, path, work, default_queue(engine), [this](const ChunkPointer& chunk) { enter(0, chunk); }),
      batch_flow_(engine, path, work, prefetcher_, std::move(finished)) {
  cut_into_segments(default_queue(engine));
  for (std::size_t number = 0; number < segments_.size(); ++number) {
    Segment& segment = segments_[number];
    const auto body = [this, number](const ChunkPointer& chunk) {
      engine_.attempt([&] { run(number, chunk); });
      return flow::continue_msg();
    };
    auto& worker = segment.worker.emplace(engine.graph(), std::size_t(segment.concurrency), body);
    if (number + 1 == segments_.size()) break;
    auto& limiter = segment.limiter.emplace(engine.graph(), std::size_t(segments_[number + 1].queue));
    flow::make_edge(segment.buffer.emplace(engine.graph()), limiter);
    flow::make_edge(limiter, worker);
  }
}

// A node that may not use all threads is a segment of its own, so that it holds its turn no longer than it needs it.
void Flow::cut_into_segments(int default_queue) {
  const int threads = engine_.threads();
  segments_.emplace_back().concurrency = threads;
  for (std::size_t node = 0; node <= path_.batcher_place(); ++node) {
    const PathNode& at = path_.nodes[node];
    const int concurrency = at.stage != nullptr ? std::min(threads, at.node->concurrency().value_or(threads)) : threads;
    if (queue_of(at) || concurrency < threads || (segments_.back().concurrency < threads && at.stage != nullptr)) {
      Segment& segment = segments_.emplace_back();
      segment.begin = node;
      segment.concurrency = concurrency;
      segment.queue = queue_of(at).value_or(default_queue);
    }
    segments_.back().end = node + 1;
  }
}

void Flow::submit(Slice& slice) {
  const std::size_t samples = slice.planned.size();
  std::size_t chunks = 1;
  if (const std::int64_t each = nanoseconds_per_sample_; each > 0 && segments_.size() == 1) {
    const std::size_t wanted = std::min(std::size_t(task_nanoseconds / each), samples / std::size_t(engine_.threads()));
    chunks = std::max<std::size_t>(1, wanted / work_.chunk_size());
  }
  slice.outstanding = samples;
  for (std::size_t begin = 0; begin < samples;) {
    const std::size_t end = work_.chunk_end(slice, begin, chunks);
    enter(0, std::make_shared<Chunk>(Chunk{.slice = &slice, .begin = std::exchange(begin, end), .end = end}));
  }
}

void Flow::enter(std::size_t number, const ChunkPointer& chunk) {
  Segment& segment = segments_[number];
  const int depth = ++segment.waiting;
  if (number > 0 && segment.begin < path_.batcher_place()) {
    path_.nodes[segment.begin].stage->load.note_depth(std::size_t(depth));
  }
  if (segment.buffer) {
    segment.buffer->try_put(chunk);
  } else {
    segment.worker.value().try_put(chunk);
  }
}

// In the queue of the segment after that one.
void Flow::free_place(std::size_t number) {
  if (auto& limiter = segments_[number].limiter) limiter->decrementer().try_put(flow::continue_msg());
}

void Flow::run(std::size_t number, const ChunkPointer& chunk) {
  if (prefetcher_.is_closed()) return;
  Segment& segment = segments_[number];
  ++segment.running;
  --segment.waiting;
  if (number > 0) free_place(number - 1);
  if (number == 0 && chunk->is_prefetched) prefetcher_.release();

  Slice& slice = *chunk->slice;
  const Clock::time_point start = Clock::now();
  std::size_t passed = chunk->end - chunk->begin;
  {
    const LocalCounts counts;
    if (chunk->items.empty()) {
      passed = run_first(*chunk);
    } else {
      pass(segment, *chunk);
    }
  }
  --segment.running;
  if (prefetcher_.is_closed()) return;
  if (passed == 0) return free_place(number);
  if (number + 1 < segments_.size()) return enter(number + 1, chunk);
  slice.nanoseconds += (Clock::now() - start).count();
  arrive(slice, passed);
}

// Samples that share a task still pass it one chunk after the other, so that few decoded images exist at once. Returns
// how many have passed rather than gone to the prefetcher.
std::size_t Flow::run_first(Chunk& chunk) {
  std::size_t passed = 0;
  Slice* slice = chunk.slice;
  for (std::size_t begin = chunk.begin, end = chunk.end; begin < end;) {
    chunk.slice = slice;
    chunk.begin = begin;
    chunk.end = begin = std::min(work_.chunk_end(*slice, begin), end);
    chunk.is_prefetched = false;
    work_.draw(chunk);
    if (prefetcher_.defer(chunk)) continue;
    pass(segments_[0], chunk);
    passed += chunk.end - chunk.begin;
  }
  return passed;
}

void Flow::pass(const Segment& segment, Chunk& chunk) {
  for (std::size_t node = segment.begin; node < segment.end && !prefetcher_.is_closed(); ++node) {
    const auto reader = std::ranges::find(path_.readers, node, &PathReader::node);
    if (reader == path_.readers.end()) {
      work_.process(node, chunk);
    } else if (!chunk.is_prefetched) {
      prefetcher_.read(std::size_t(reader - path_.readers.begin()), chunk);
    }
  }
}

void Flow::arrive(Slice& slice, std::size_t samples) {
  if (slice.outstanding.fetch_sub(samples) != samples) return;
  nanoseconds_per_sample_ = slice.nanoseconds / std::ssize(slice.planned);
  work_.finish(slice);
  batch_flow_.submit(slice);
}

// For the chunks that it has, within its own limit and the room after it.
int Flow::usable_threads(std::size_t number) const {
  const Segment& segment = segments_[number];
  const int running = segment.running;
  int most = std::min(segment.concurrency, running + segment.waiting);
  if (number + 1 < segments_.size()) most = std::min(most, segments_[number + 1].queue - segments_[number + 1].waiting);
  return std::max(running, most);
}

// The limit nearest the end counts, since it is what fills the queues before it.
Obstacle Flow::obstacle() const {
  if (const std::optional<Obstacle> found = batch_flow_.obstacle()) return *found;
  for (std::size_t number = segments_.size(); number-- > 0;) {
    const Segment& segment = segments_[number];
    const int usable = usable_threads(number);
    if (segment.running + segment.waiting <= usable) continue;
    if (usable >= segment.concurrency) return {segment.begin, Stall::concurrency};
    if (number + 1 < segments_.size() && queue_of(path_.nodes[segments_[number + 1].begin])) {
      return {segments_[number + 1].begin, Stall::queue};
    }
  }
  return prefetcher_.obstacle().value_or(Obstacle{path_.batcher_place(), Stall::queue});
}

void Flow::book_stall(Clock::duration time) const {
  int busy = batch_flow_.usable_threads();
  for (std::size_t number = 0; number < segments_.size(); ++number) busy += usable_threads(number);
  const Clock::duration for_cores = time * std::min(busy, engine_.threads()) / engine_.threads();
  path_.nodes[path_.batcher_place()].stage->load.stall_nanoseconds[std::size_t(Stall::cores)] += for_cores.count();
  if (for_cores == time) return;
  const auto [node, cause] = obstacle();
  path_.nodes[node].stage->load.stall_nanoseconds.at(std::size_t(cause)) += (time - for_cores).count();
}

}  // namespace flowrun::runtime
