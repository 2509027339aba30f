// The nodes that receive each step's report. They may block on a disk, so each is an async_node with its own thread.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "runtime/graph/graph.hpp"
#include "runtime/pipeline/engine.hpp"
#include "runtime/plugin/stage.hpp"
#include "runtime/sample/record.hpp"

namespace flowrun::runtime {

struct ObserverNode {
  const GraphNode* node;
  Stage* stage;
  bool keeps_log = false;  // which a resumed run continues
};

class Observers {
 public:
  // Reports pass through `nodes` in their order, but first through those that keep a log.
  Observers(Engine& engine, std::vector<ObserverNode> nodes);
  ~Observers();
  Observers(const Observers&) = delete;
  Observers& operator=(const Observers&) = delete;

  // Before the first report. Once that signal has come, all but the store stop waiting for storage that fails, since
  // the last checkpoint may be behind them.
  void set_stop_signal(std::function<int()> stop_signal) { stop_signal_ = std::move(stop_signal); }

  // Likewise. It is called on the store's thread, once that has observed a snapshot.
  void set_on_saved(std::function<void()> on_saved) { on_saved_ = std::move(on_saved); }

  // Lets each add to the report. True if one wants a snapshot.
  bool review(Record& report);

  // Waits until the last snapshot is gone, so that there are never two.
  void make_room_for_snapshot();

  // Waits until every queue has room.
  void publish(Record report, std::optional<Record> snapshot);

  // Waits until all that was published has been observed.
  void drain();

 private:
  struct Publication {
    Record report;
    std::optional<Record> snapshot;
  };
  using Message = std::shared_ptr<Publication>;
  using AsyncNode = tbb::flow::async_node<Message, Message, tbb::flow::queueing_lightweight>;

  struct Subscriber {
    Stage* stage;
    std::deque<Message> waiting;
    std::unique_ptr<AsyncNode> node;
    std::jthread thread;
  };

  void serve(Subscriber& subscriber, const std::stop_token& closing);

  Engine& engine_;
  std::function<int()> stop_signal_;
  std::function<void()> on_saved_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  int credits_ = 0;  // reports that may be on their way at once: the shortest queue
  int in_flight_ = 0;
  bool snapshot_in_flight_ = false;
  std::vector<const Stage*> reviewers_;
  std::deque<Subscriber> subscribers_;
};

}  // namespace flowrun::runtime
