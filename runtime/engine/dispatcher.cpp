#include "runtime/engine/dispatcher.hpp"

#include <algorithm>

namespace flowrun::runtime {

Dispatcher::Dispatcher(const DataPath& path, int threads) : threads_(threads) {
  const int default_queue = std::max(4, 2 * threads);
  for (const PathNode& at : path.nodes) {
    const GraphNode& node = *at.node;
    // A batcher's `queue` counts batches, and is the pipeline's to keep.
    const int queue = node.role == Role::batcher ? default_queue : node.keys.queue.value_or(default_queue);
    const int concurrency = node.plugin->schema()["serial"].flag() ? 1 : node.keys.concurrency.value_or(threads);
    stations_.push_back({.node = &at, .queue = std::size_t(queue), .concurrency = concurrency});
  }
}

bool Dispatcher::has_room(std::size_t node) const {
  const Station& station = stations_[node];
  return station.waiting.size() + station.promised < station.queue;
}

void Dispatcher::enter(std::size_t node, ChunkPointer chunk) {
  Station& station = stations_[node];
  station.waiting.push_back(std::move(chunk));
  if (station.node->stage != nullptr) station.node->stage->load.note_depth(station.waiting.size());
}

void Dispatcher::arrive(std::size_t from, std::size_t to, ChunkPointer chunk) {
  Station& station = stations_[to];
  --station.promised;
  if (station.node->joins) {
    const std::vector<std::size_t>& inputs = station.node->inputs;
    const auto entry = station.partial.try_emplace(chunk->number, inputs.size()).first;
    std::vector<ChunkPointer>& branches = entry->second;
    branches[std::size_t(std::ranges::find(inputs, from) - inputs.begin())] = std::move(chunk);
    if (std::ranges::count(branches, nullptr) > 0) return;
    chunk = branches[0];
    chunk->branches.assign(branches.begin() + 1, branches.end());
    station.partial.erase(entry);
  }
  enter(to, std::move(chunk));
}

void Dispatcher::finish(std::size_t node) {
  --stations_[node].running;
  --running_;
}

std::optional<Dispatcher::Start> Dispatcher::next() {
  if (running_ >= threads_) return std::nullopt;
  for (std::size_t index = stations_.size(); index-- > 0;) {
    Station& station = stations_[index];
    const std::vector<std::size_t>& outputs = station.node->outputs;
    if (station.waiting.empty() || station.running >= station.concurrency ||
        !std::ranges::all_of(outputs, [this](std::size_t output) { return has_room(output); })) {
      continue;
    }
    for (const std::size_t output : outputs) ++stations_[output].promised;
    ++station.running;
    ++running_;
    Start start{index, std::move(station.waiting.front())};
    station.waiting.pop_front();
    return start;
  }
  return std::nullopt;
}

}  // namespace flowrun::runtime
