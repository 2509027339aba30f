#include "runtime/train/observers.hpp"

#include <algorithm>
#include <limits>

#include "runtime/base/storage/retry.hpp"

namespace flowrun::runtime {
namespace {

// Reports are small, and training should go on for as long as a checkpoint takes to write.
constexpr int default_queue = 1024;

}  // namespace

Observers::Observers(Engine& engine, std::vector<ObserverNode> nodes)
    : engine_(engine), credits_(std::numeric_limits<int>::max()) {
  for (const ObserverNode& observer : nodes) reviewers_.push_back(observer.stage);
  // A checkpoint must not get ahead of a log, or a crash would leave a gap in that.
  std::ranges::stable_partition(nodes, &ObserverNode::keeps_log);
  for (const ObserverNode& observer : nodes) {
    credits_ = std::min(credits_, observer.node->keys.queue.value_or(default_queue));
    Subscriber* before = subscribers_.empty() ? nullptr : &subscribers_.back();
    Subscriber& subscriber = subscribers_.emplace_back(Subscriber{.stage = observer.stage});
    // It runs on the one thread that sends to it. So the reports stay in order, and arrive while all workers hang.
    subscriber.node =
        std::make_unique<AsyncNode>(engine.graph(), tbb::flow::unlimited,
                                    [this, &subscriber](const Message& message, AsyncNode::gateway_type&) noexcept {
                                      const std::scoped_lock lock(mutex_);
                                      subscriber.waiting.push_back(message);
                                      subscriber.stage->load.note_depth(subscriber.waiting.size());
                                      changed_.notify_all();
                                    });
    if (before != nullptr) tbb::flow::make_edge(*before->node, *subscriber.node);
  }
  for (Subscriber& subscriber : subscribers_) {
    subscriber.thread =
        std::jthread([this, &subscriber](const std::stop_token& closing) { serve(subscriber, closing); });
  }
}

Observers::~Observers() {
  drain();
  for (Subscriber& subscriber : subscribers_) subscriber.thread = {};
  engine_.graph().wait_for_all();
}

// Goes on after a failure elsewhere, so that a checkpoint that was already taken is still written.
void Observers::serve(Subscriber& subscriber, const std::stop_token& closing) {
  Stage& stage = *subscriber.stage;
  thread_role = "observer " + stage.load.name;
  const bool is_store = stage.plugin().functions().ability(FLOWRUN_STORE) != nullptr;
  const RetryScope scope(RetryScope::Task::output, [&] { return !is_store && stop_signal_ && stop_signal_() != 0; });
  bool healthy = true;
  bool on_saved_failed = false;  // which leaves the store to save the last step
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, closing, [&] { return !subscriber.waiting.empty(); })) {
    const Message message = std::move(subscriber.waiting.front());
    subscriber.waiting.pop_front();
    lock.unlock();
    engine_.attempt([&] {
      if (!std::exchange(healthy, false)) return;
      const BusyTimer timer(&stage.load);
      flowrun_sample* snapshot = message->snapshot ? &*message->snapshot : nullptr;
      stage.check(
          stage.ability<flowrun_observer>(FLOWRUN_OBSERVER).observe(stage.instance(), &message->report, snapshot));
      healthy = true;
      if (is_store && snapshot != nullptr && on_saved_ && !std::exchange(on_saved_failed, true)) {
        on_saved_();
        on_saved_failed = false;
      }
    });
    const bool is_last = &subscriber == &subscribers_.back();
    const bool frees_snapshot = is_last && message->snapshot;
    if (frees_snapshot) message->snapshot.reset();
    if (!is_last) subscriber.node->gateway().try_put(message);
    lock.lock();
    if (frees_snapshot) snapshot_in_flight_ = false;
    if (is_last) --in_flight_;
    changed_.notify_all();
  }
}

bool Observers::review(Record& report) {
  bool wanted = false;
  for (const Stage* stage : reviewers_) {
    std::int32_t wants = 0;
    stage->check(stage->ability<flowrun_observer>(FLOWRUN_OBSERVER).review(stage->instance(), &report, &wants));
    wanted = wanted || wants != 0;
  }
  return wanted;
}

void Observers::make_room_for_snapshot() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !snapshot_in_flight_; });
}

void Observers::publish(Record report, std::optional<Record> snapshot) {
  if (subscribers_.empty()) return;
  const auto message = std::make_shared<Publication>(Publication{std::move(report), std::move(snapshot)});
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return in_flight_ < credits_; });
  ++in_flight_;
  if (message->snapshot) snapshot_in_flight_ = true;
  lock.unlock();
  subscribers_.front().node->try_put(message);
}

void Observers::drain() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return in_flight_ == 0; });
}

}  // namespace flowrun::runtime
