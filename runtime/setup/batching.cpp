#include "runtime/setup/batching.hpp"

#include <algorithm>
#include <set>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/base/console.hpp"
#include "runtime/graph/wiring.hpp"
#include "runtime/setup/balance.hpp"

namespace flowrun::runtime {
namespace {

Mixture mixture_at(const DataPath& path, std::size_t index) {
  const PathNode& at = path.nodes[index];
  if (at.inputs.empty()) {
    const auto reader = std::ranges::find(path.readers, index, &PathReader::node);
    const Mixture all = path.all_of(std::size_t(reader - path.readers.begin()));
    const double balance = at.node->reader_keys.balance;
    if (balance > 0 && all.blocks && all.blocks->at_once > 0 && all.blocks->at_once < std::ssize(all.blocks->ends)) {
      refuse(at.node->origin,
             formatted("{} has `balance`, which draws from all its data, and reads only a window of that at a time",
                       at.node->id),
             "read a pack without `shuffle_window`, or raise that key to the size of the data");
    }
    return balance > 0 ? balanced(all.reader, group_by_class(at, all.count), all.count, balance) : all;
  }
  std::vector<Mixture> parts;
  parts.reserve(at.inputs.size());
  for (const std::size_t input : at.inputs) parts.push_back(mixture_at(path, input));
  if (at.joins && std::ranges::count(parts, parts[0]) != std::ssize(parts)) {
    refuse(at.node->origin,
           formatted("the branches that meet at {} merge their readers in different ways", at.node->id),
           "merge the readers once, before the fork");
  }
  if (at.joins || parts.size() == 1) return parts[0];
  Mixture mixture = Mixture::of(std::move(parts), at.node->shares);
  if (const auto none = std::ranges::find(mixture.quotas, 0); none != mixture.quotas.end()) {
    refuse(at.node->origin,
           formatted("the share of {} comes to no sample in an epoch of {}",
                     at.node->inputs[std::size_t(none - mixture.quotas.begin())]->id, mixture.count),
           "raise it, or switch that reader off");
  }
  return mixture;
}

// Null if all can be bucketed.
const GraphNode* first_without_lengths(const DataPath& path) {
  for (const PathReader& reader : path.readers) {
    const GraphNode* node = path.nodes[reader.node].node;
    if (!node->plugin->has(FLOWRUN_MEASURED) || reader.blocks || node->reader_keys.balance > 0) return node;
  }
  return nullptr;
}

std::vector<LengthIndex> index_lengths(const DataPath& path) {
  std::vector<LengthIndex> indexes;
  for (const PathReader& reader : path.readers) {
    const Stage* stage = path.nodes[reader.node].stage;
    const auto lengths = stage->ability<flowrun_measured>(FLOWRUN_MEASURED).lengths;
    indexes.emplace_back(reader.count, [stage, lengths](std::int64_t first, std::span<std::int32_t> target) {
      stage->check(lengths(stage->instance(), first, std::ssize(target), target.data()));
    });
  }
  return indexes;
}

// By a few thousand of its samples: each has one label, and each class comes in one long stretch.
bool is_sorted_by_class(const Stage& reader, std::int64_t count) {
  if (!reader.plugin().has(FLOWRUN_LABELLED)) return false;
  const std::int64_t probes = std::min<std::int64_t>(count, 8192);
  std::set<std::int64_t> seen;
  std::vector<std::int64_t> before;
  for (std::int64_t i = 0; i < probes; ++i) {
    const std::vector<std::int64_t> labels = reader.labels_of(i * count / probes);
    if (labels.size() != 1 || (labels != before && !seen.insert(labels[0]).second)) return false;
    before = labels;
  }
  return seen.size() > 1 && probes >= 4 * std::ssize(seen);
}

// A model learns little from such an order, so it must be asked for.
void refuse_sorted_training(const DataPath& path, std::int64_t batch_size, bool is_bucketed) {
  if (consumer_of(path.batcher(), Role::trainer) == nullptr) return;
  for (const PathReader& reader : path.readers) {
    const PathNode& at = path.nodes[reader.node];
    if (at.node->order_is_chosen) continue;
    if (!is_bucketed && (reader.count <= batch_size || !is_sorted_by_class(*at.stage, reader.count))) continue;
    refuse(at.node->origin,
           formatted("{} would train on its samples {}, in every epoch", at.node->id,
                     is_bucketed ? "from the shortest to the longest" : "one class after another"),
           "set its shuffle = true, or shuffle = false if that order is meant");
  }
}

}  // namespace

Sampler plan_batches(const DataPath& path, std::int64_t seed) {
  const Stage& batcher = *path.nodes[path.batcher_place()].stage;
  BatchLimits limits;
  batcher.check(batcher.ability<flowrun_batcher>(FLOWRUN_BATCHER).batch_size(batcher.instance(), &limits.samples));
  if (limits.samples < 1) refuse(path.batcher().origin, path.batcher().id + " has a batch size below 1", "raise it");
  const bool shuffle = std::ranges::any_of(path.nodes, [](const PathNode& at) {
    return at.node->reader_keys.shuffle || at.node->reader_keys.balance > 0 || at.node->shares.size() > 1;
  });
  const bool in_pairs = std::ranges::any_of(path.nodes, [](const PathNode& at) { return at.node->takes_pairs(); });
  const Random key = Random(std::uint64_t(seed)).keyed(path.batcher().chain);
  Mixture mixture = mixture_at(path, path.batcher_place());

  const Value& tokens = path.batcher_stream[&contract::Stream::batch_tokens];
  const GraphNode* obstacle = first_without_lengths(path);
  if (!tokens.is_null() && obstacle != nullptr) {
    refuse(path.batcher().origin,
           formatted("{} has `tokens`, but {} {}", path.batcher().id, obstacle->id,
                     obstacle->reader_keys.balance > 0 ? "has `balance`" : "does not know its samples' lengths"),
           "give it a `size` in samples instead");
  }
  const bool is_bucketed =
      obstacle == nullptr && (!tokens.is_null() || path.batcher_stream[&contract::Stream::bucket].flag());
  if (!shuffle) refuse_sorted_training(path, limits.samples, is_bucketed);
  const std::int64_t repeats = std::max(1, get_key(path.batcher_stream, &contract::Stream::repeats));
  if (!is_bucketed) return {std::move(mixture), shuffle, key, limits.samples, in_pairs, repeats};
  if (repeats > 1) {
    refuse(path.batcher().origin, formatted("{} has `repeats`, but batches its samples by length", path.batcher().id),
           "remove that key, or give it a `size` and bucket = false");
  }
  if (!tokens.is_null()) limits.tokens = tokens.integer();
  LengthOrder order(mixture, index_lengths(path), limits);
  const std::string subject = formatted("{}: {}", path.batcher().origin.text(), path.batcher().id);
  if (const std::int64_t more = order.samples() - mixture.count;
      more > 0 && (mixture.quotas.empty() || 10 * more > std::ranges::min(mixture.quotas))) {
    warn(
        formatted("{} draws every length of every reader once an epoch, which is {} beyond the `shares`\n  raise the "
                  "smallest, or set bucket = false",
                  subject, counted(more, "sample")));
  }
  return {std::move(order), shuffle, key, in_pairs};
}

std::shared_ptr<const BlockLayout> blocks_of(const GraphNode& node, const Stage& reader, std::int64_t count,
                                             const Value& at_once) {
  if (!node.plugin->has(FLOWRUN_BLOCKS)) return nullptr;
  Value answer;
  reader.check(reader.ability<flowrun_blocks>(FLOWRUN_BLOCKS).ends(reader.instance(), answer.receiver()));
  BlockLayout layout{from_value<std::vector<std::int64_t>>(answer),
                     at_once.is_null() ? 0 : std::max<std::int64_t>(1, at_once.integer())};
  if (layout.ends.empty()) return nullptr;
  if (layout.ends[0] < 1 || layout.ends.back() != count ||
      std::ranges::adjacent_find(layout.ends, std::greater_equal{}) != layout.ends.end()) {
    refuse(node.origin, formatted("the blocks of {} do not cover its {}", node.id, counted(count, "sample")),
           "their ends must rise from 1 or more to that count");
  }
  return std::make_shared<const BlockLayout>(std::move(layout));
}

std::string batching_text(const DataPath& path) {
  if (!path.sampler.is_bucketed()) return formatted("in batches of {}", path.sampler.batch_size());
  return formatted("in {} by length, of about {}", counted(path.sampler.batches_per_epoch(), "batch"),
                   with_commas(path.sampler.batch_size()));
}

}  // namespace flowrun::runtime
