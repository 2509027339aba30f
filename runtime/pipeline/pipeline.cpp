#include "runtime/pipeline/pipeline.hpp"

#include <algorithm>
#include <flowrun/contracts/batch.hpp>
#include <limits>

#include "formats/formatted.hpp"
#include "runtime/base/storage/pending_calls.hpp"
#include "runtime/sample/concatenate.hpp"

namespace flowrun::runtime {

Pipeline::Pipeline(Engine& engine, const DataPath& path, const Budget& budget, Cuts cuts)
    : engine_(engine),
      path_(path),
      budget_(budget),
      cuts_(cuts),
      pool_(std::make_shared<BufferPool>()),
      work_(path),
      slices_(std::size_t(budget.local_replicas())),
      memory_(path.discards ? 0 : budget.memory),
      fitting_depth_(path.discards ? std::numeric_limits<std::size_t>::max() : 1),
      flow_(engine, path, work_, [this](Slice& slice) { finish(slice); }) {
  if (path.devices == nullptr || !path.devices->take_batches()) return;
  for (const Device& device : path.devices->own()) feeds_.push_back({DeviceUploader(*path.devices, device)});
}

Pipeline::~Pipeline() {
  close();
  engine_.graph().wait_for_all();
}

void Pipeline::finish(Slice& slice) {
  {
    const std::scoped_lock lock(mutex_);
    if (memory_ > 0) fit_into_memory(slice.batch);
    slice.finished = true;
    slice.finished_at = Clock::now();
    advance();
  }
  slice_finished_.notify_all();
}

void Pipeline::upload(DeviceFeed& feed, Slice& slice) {
  feed.uploader.upload(slice.batch);
  {
    const std::scoped_lock lock(mutex_);
    slice.uploaded = true;
    feed.busy = false;
    advance();
  }
  slice_finished_.notify_all();
}

// Two slices are kept ready: while the device computes one step, its replica is already starting the next.
void Pipeline::start_uploads() {
  for (std::size_t replica = 0; replica < feeds_.size(); ++replica) {
    std::deque<Slice>& queue = slices_[replica];
    const auto next = std::ranges::find(queue, false, &Slice::uploaded);
    if (feeds_[replica].busy || next == queue.end() || next - queue.begin() >= 2 || !next->finished) continue;
    feeds_[replica].busy = true;
    engine_.run_blocking([this, &feed = feeds_[replica], &slice = *next] { upload(feed, slice); });
  }
}

// The first finished slice shows what a batch takes. The replicas hold one while the queues fill behind it.
void Pipeline::fit_into_memory(const Record& slice) {
  const std::size_t samples = slice.attributes[&contract::Batch::keys].size();
  if (samples == 0) return;
  std::size_t bytes = 0;
  for (const StoredField& field : slice.fields()) bytes += field.tensor().bytes().size();
  const std::size_t batch = std::max<std::size_t>(
      1, bytes / samples * std::size_t(path_.sampler.batch_size()) / std::size_t(budget_.processes));
  if (memory_ < 2 * batch) {
    refuse(path_.batcher().origin,
           formatted("{} needs room for two batches of {:.1f} MiB, and run.memory is {:.1f} MiB", path_.batcher().id,
                     double(batch) * 0x1p-20, double(memory_) * 0x1p-20),
           "raise run.memory, or lower the batch's size");
  }
  fitting_depth_ = std::exchange(memory_, 0) / batch - 1;
}

// By default, enough batches that every thread has a sample to work on, and every read ahead one to fetch, while one
// finished batch waits and, for a device, another is on its way there. Stages on whole batches hold some more.
std::size_t Pipeline::depth() const {
  const std::int64_t reads = flow_.prefetcher().window();
  const std::int64_t size = std::max<std::int64_t>(1, path_.sampler.batch_size() / budget_.processes);
  const int held = (flow_.batch_flow().slices_at_once() + budget_.local_replicas() - 1) / budget_.local_replicas();
  const std::int64_t being_read = reads == 0 ? 0 : (reads + size - 1) / size + 1;  // they may start within a batch
  const std::int64_t enough = (feeds_.empty() ? 2 : 3) + engine_.threads() / size + being_read + held;
  return std::min(fitting_depth_, std::size_t(path_.batcher().keys.queue.value_or(int(enough))));
}

void Pipeline::cover_blocks() {
  std::int64_t oldest = std::numeric_limits<std::int64_t>::max();
  for (int replica = 0; const std::deque<Slice>& queue : slices_) {
    oldest = std::min(oldest, batches_admitted_ + (replica++ < next_replica_ ? 1 : 0) - std::ssize(queue));
  }
  flow_.prefetcher().blocks().cover(oldest, oldest + std::int64_t(depth()) + 1);
}

void Pipeline::advance() {
  if (flow_.prefetcher().is_closed()) return;
  if (!path_.sampler.block_orders().empty()) cover_blocks();
  while (admit_slice()) {
  }
  start_uploads();
}

// Slices enter in the order of the steps, each only once it has its place in the replica's queue. So whatever is
// inside can always reach the end.
bool Pipeline::admit_slice() {
  std::deque<Slice>& queue = slices_[std::size_t(next_replica_)];
  if (batches_left_ == 0 || queue.size() >= depth()) return false;
  Slice& slice = queue.emplace_back();
  slice.position = next_position_;
  slice.parts = path_.sampler.places(next_position_, first_replica_ + next_replica_, budget_.replicas, cuts_);
  slice.group = cuts_.group;
  std::size_t samples = 0;
  for (const Stretch& part : slice.parts) samples += std::size_t(part.end - part.begin);
  slice.planned.resize(samples);
  slice.batch.pool = feeds_.empty() ? pool_ : feeds_[std::size_t(next_replica_)].uploader.pinned();
  slice.batch.route = path_.route;
  slice.finished = samples == 0;
  if (slice.finished) {
    slice_finished_.notify_all();
  } else {
    flow_.submit(slice);
  }

  if (++next_replica_ == budget_.local_replicas()) {
    next_replica_ = 0;
    next_position_ = path_.sampler.after(next_position_);
    --batches_left_;
    ++batches_admitted_;
  }
  return true;
}

void Pipeline::start(Position from, std::int64_t batches, std::optional<int> first_replica) {
  const std::scoped_lock lock(mutex_);
  next_position_ = from;
  batches_left_ = batches;
  batches_admitted_ = 0;
  flow_.prefetcher().blocks().start(from, batches);
  first_replica_ = first_replica.value_or(budget_.first_replica());
  advance();
}

bool Pipeline::wind_down() {
  const std::scoped_lock lock(mutex_);
  batches_left_ = 0;
  return !slices_[0].empty();
}

bool Pipeline::is_ready(int replica) const {
  const std::deque<Slice>& queue = slices_[std::size_t(replica)];
  return !queue.empty() && (feeds_.empty() ? queue.front().finished : queue.front().uploaded);
}

bool Pipeline::is_ready_within(int replica, Clock::duration patience) {
  std::unique_lock lock(mutex_);
  if (slice_finished_.wait_for(lock, engine_.failure(), patience, [&] { return is_ready(replica); })) return true;
  watch_pending_calls();
  return engine_.has_failed();
}

// What holds the replicas up is sampled at the ticks of a clock, which costs the workers nothing. A wait that is
// shorter than a tick meets one with a chance in proportion to its length.
bool Pipeline::wait_and_book(std::unique_lock<std::mutex>& lock, int replica, Clock::time_point deadline) {
  constexpr Clock::duration tick = std::chrono::milliseconds(4);
  const std::deque<Slice>& queue = slices_[std::size_t(replica)];
  for (std::int64_t last = Clock::now().time_since_epoch() / tick;;) {
    const Clock::time_point until = std::min(deadline, Clock::time_point((last + 1) * tick));
    if (slice_finished_.wait_until(lock, engine_.failure(), until, [&] { return is_ready(replica); })) return true;
    const std::int64_t now = Clock::now().time_since_epoch() / tick;
    if (now > std::max(last, booked_tick_) && (queue.empty() || !queue.front().finished)) {
      flow_.book_stall((now - std::max(last, booked_tick_)) * tick);
      booked_tick_ = now;
    }
    if (until == deadline || engine_.has_failed()) return false;
    last = now;
  }
}

Pipeline::Wait Pipeline::wait(int replica, Clock::duration patience) {
  std::unique_lock lock(mutex_);
  const std::deque<Slice>& queue = slices_[std::size_t(replica)];
  Wait result{.is_over = is_ready(replica)};
  if (!result.is_over) {
    const Clock::time_point began = Clock::now();
    result.is_over = wait_and_book(lock, replica, began + patience);
    if (!result.is_over) engine_.rethrow();
    if (!feeds_.empty() && !queue.empty() && queue.front().finished) {
      result.copying = seconds_since(std::max(began, queue.front().finished_at));
    }
  }
  if (result.is_over) result.samples = queue.front().batch.attributes[&contract::Batch::keys].size();
  return result;
}

Delivery Pipeline::take(int replica) {
  while (!wait(replica, std::chrono::seconds(1)).is_over) {
  }
  const std::scoped_lock lock(mutex_);
  std::deque<Slice>& queue = slices_[std::size_t(replica)];
  path_.nodes[path_.batcher_place()].stage->load.note_depth(
      std::size_t(std::ranges::count(queue, true, &Slice::finished)));
  Delivery delivery{queue.front().position, std::move(queue.front().batch), std::move(queue.front().planned)};
  queue.pop_front();
  advance();
  return delivery;
}

Delivery Pipeline::take_batch() {
  std::vector<Record> slices;
  Position position;
  for (int replica = 0; replica < budget_.local_replicas(); ++replica) {
    Delivery delivery = take(replica);
    position = delivery.position;
    slices.push_back(std::move(delivery.batch));
  }
  return {position, concatenate(slices)};
}

}  // namespace flowrun::runtime
