#include "runtime/pipeline/batch_flow.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace flowrun::runtime {

BatchFlow::BatchFlow(Engine& engine, const DataPath& path, const Work& work, const Prefetcher& prefetcher,
                     std::function<void(Slice&)> finished)
    : engine_(engine), path_(path), work_(work), prefetcher_(prefetcher), finished_(std::move(finished)) {
  for (const std::size_t place : path.batch_stages()) {
    const auto body = [this, number = nodes_.size()](Slice* slice) {
      engine_.attempt([&] { run(number, *slice); });
      return tbb::flow::continue_msg();
    };
    Node& node = nodes_.emplace_back();
    node.place = place;
    node.concurrency = std::min(engine.threads(), path.nodes[place].node->concurrency().value_or(engine.threads()));
    node.worker.emplace(engine.graph(), std::size_t(node.concurrency), body);
  }
}

void BatchFlow::hand_on(std::size_t number, Slice& slice) {
  if (number == nodes_.size() || slice.batch.fields().empty()) return finished_(slice);
  Node& node = nodes_[number];
  path_.nodes[node.place].stage->load.note_depth(std::size_t(++node.slices));
  node.worker.value().try_put(&slice);
}

void BatchFlow::run(std::size_t number, Slice& slice) {
  if (prefetcher_.is_closed()) return;
  work_.transform_batch(nodes_[number].place, slice);
  --nodes_[number].slices;
  hand_on(number + 1, slice);
}

int BatchFlow::usable_threads() const {
  int threads = 0;
  for (const Node& node : nodes_) threads += std::min(node.concurrency, node.slices.load());
  return threads;
}

std::optional<Obstacle> BatchFlow::obstacle() const {
  for (const Node& node : std::views::reverse(nodes_)) {
    if (node.slices > node.concurrency) return Obstacle{node.place, Stall::concurrency};
  }
  return std::nullopt;
}

// By their share of the time so far, since a slice for every thread would take much memory for a cheap stage.
int BatchFlow::slices_at_once() const {
  if (nodes_.empty()) return 0;
  double total = 1e-9;
  for (const PathNode& at : path_.nodes) total += at.stage != nullptr ? at.stage->load.busy_seconds() : 0;
  double slices = 0;
  for (const Node& node : nodes_) {
    const double share = path_.nodes[node.place].stage->load.busy_seconds() / total;
    slices += std::min<double>(node.concurrency, share * engine_.threads());
  }
  return int(std::ceil(slices));
}

}  // namespace flowrun::runtime
