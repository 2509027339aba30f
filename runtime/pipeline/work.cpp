#include "runtime/pipeline/work.hpp"

#include <algorithm>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/base/status.hpp"
#include "runtime/graph/wiring.hpp"
#include "runtime/image/shared_windows.hpp"
#include "runtime/sample/edits.hpp"
#include "runtime/sample/keypoints.hpp"
#include "runtime/sample/renumbering.hpp"

namespace flowrun::runtime {
namespace {

void join_branch(const PathNode& at, std::size_t input, std::optional<Record>& joined, std::optional<Record> other) {
  if (!other) joined.reset();
  if (!joined || !other) return;
  for (StoredField& field : other->fields()) {
    const auto chosen = at.input_of_field.find(field.name);
    const bool declared = chosen != at.input_of_field.end();
    if (declared ? chosen->second == input : joined->find(field.name) == nullptr) joined->insert(std::move(field));
  }
}

const void* ability_of(const PathNode& at) {
  if (at.node->role == Role::reader) return &at.stage->ability<flowrun_reader>(FLOWRUN_READER);
  if (at.node->role == Role::batcher) return &at.stage->ability<flowrun_batcher>(FLOWRUN_BATCHER);
  if (at.node->takes_pairs()) return &at.stage->ability<flowrun_pair_transform>(FLOWRUN_PAIR_TRANSFORM);
  return &at.stage->ability<flowrun_transform>(FLOWRUN_TRANSFORM);
}

// Objects are small or large by the original's pixels, and masks are scored in those. An evaluator must get back to
// them.
bool ends_in_scored_places(const DataPath& path) {
  const Value& fields = path.stream[&contract::Stream::fields];
  const auto is_class_map = [](const Value& field) { return field["meaning"] == Value(name_of(Meaning::class_map)); };
  return (fields.contains("boxes") || std::ranges::any_of(fields.items(), is_class_map)) &&
         consumer_of(path.batcher(), Role::evaluator) != nullptr;
}

Record image_alone(const Record& sample) {
  Record alone;
  alone.insert(sample.at(std::ranges::count(sample.fields(), "image", &StoredField::name) > 0 ? "image" : "input"));
  return alone;
}

void expect_images(SharedWindows& windows, const Chunk& chunk) {
  for (const Item& item : chunk.items) {
    if (!item.sample) continue;
    for (const StoredField& field : item.sample->fields()) {
      if (field.plan) windows.expect(*field.plan);
    }
  }
}

}  // namespace

Work::Work(const DataPath& path) : path_(path), maps_back_(ends_in_scored_places(path)), skipped_(path.readers.size()) {
  chunk_size_ =
      std::size_t(std::ranges::min_element(path.readers, {}, &PathReader::samples_per_chunk)->samples_per_chunk);
  for (const PathNode& at : std::span(path.nodes).first(path.batcher_place() + 1)) {
    NodeState& state = nodes_.emplace_back();
    for (std::size_t reader = 0; reader < path.readers.size(); ++reader) {
      const auto brings_it = [&](std::size_t input) -> bool { return nodes_[input].readers[reader]; };
      state.readers.push_back(path.readers[reader].node + 1 == nodes_.size() ||
                              std::ranges::any_of(at.inputs, brings_it));
      if (at.keeps_images || path.readers[reader].keeper == nodes_.size() - 1) state.kept.resize(path.readers.size());
    }
    has_forks_ = has_forks_ || at.outputs.size() > 1;
    if (at.stage == nullptr) continue;
    state.ability = ability_of(at);
    state.takes_pairs = at.node->takes_pairs();
    if (state.takes_pairs) chunk_size_ += chunk_size_ % 2;
    if (at.node->takes_partners()) {
      state.partners = &at.stage->ability<flowrun_partners>(FLOWRUN_PARTNERS);
      takes_partners_ = true;
    }
    shares_sources_ = shares_sources_ || state.takes_pairs;
  }
  const auto run = std::size_t(path.sampler.run_length());
  chunk_size_ = (chunk_size_ + run - 1) / run * run;
  const auto is_image = [](const Value& field) { return field["meaning"] == Value(name_of(Meaning::image)); };
  shares_sources_ = shares_sources_ || run > 1 ||
                    std::ranges::count_if(path.batcher_stream[&contract::Stream::fields].items(), is_image) > 1;
  const Value& fields = path.batcher_stream[&contract::Stream::fields];
  for (const std::string& name : fields.keys()) {
    const Value& normalization = fields[name][&contract::FieldDescription::normalization];
    if (normalization.is_null()) continue;
    detail::assign(normalizations_[name].mean, normalization["mean"]);
    detail::assign(normalizations_[name].deviation, normalization["std"]);
  }
}

// The last node to take a branch's sample gets it, and the others copies, which share its data until they write.
void Work::take_inputs(std::size_t node, Item& item) const {
  const PathNode& at = path_.nodes[node];
  for (std::size_t i = 0; i < at.inputs.size(); ++i) {
    if (!nodes_[at.inputs[i]].readers[item.draw.reader]) continue;
    std::optional<Record>& given = item.branches[at.inputs[i]];
    const bool is_last = std::ranges::max(path_.nodes[at.inputs[i]].outputs) == node;
    std::optional<Record> sample = is_last ? std::exchange(given, std::nullopt) : given;
    if (at.joins && i > 0) {
      join_branch(at, i, item.sample, std::move(sample));
    } else {
      item.sample = std::move(sample);
    }
  }
}

bool Work::passes(std::size_t node, const Item& item) const {
  return node < item.joins_at && nodes_[node].readers[item.draw.reader];
}

void Work::process(std::size_t node, Chunk& chunk) {
  const PathNode& at = path_.nodes[node];
  for (Item& item : chunk.items) {
    if (has_forks_ && (passes(node, item) || item.joins_at == node)) take_inputs(node, item);
  }
  std::optional<BusyTimer> timer;
  std::optional<SharedWindows> windows;
  if (shares_sources_ && at.node->role == Role::batcher) expect_images(windows.emplace(), chunk);
  std::int64_t samples = 0;  // without partners, so that the time for each is that for a sample of the batch
  for (Item& item : chunk.items) {
    if (!passes(node, item)) continue;
    const PathReader& reader = path_.readers[item.draw.reader];
    const bool is_copied = item.repeats && node <= reader.last_alike;
    if (is_copied && node == reader.last_alike) item.sample = chunk.items[item.repeats.value_or(0)].sample;
    if (!is_copied && node == reader.node) {
      item.kept != nullptr ? item.sample.emplace(*item.kept) : item.sample.emplace();
    }
    if (at.stage == nullptr || (!item.sample && !is_copied)) continue;
    samples += item.is_partner() ? 0 : 1;
    if (is_copied || (item.kept != nullptr && node <= reader.keeper)) continue;
    if (!timer) timer.emplace(&at.stage->load);
    process(node, chunk, item);
  }
  if (nodes_[node].takes_pairs) transform_pairs(node, chunk);
  if (samples > 0) LocalCounts::add(at.stage->load, 0, samples);
  for (Item& item : chunk.items) {
    if (item.joins_at == node) item.sample.reset();
    if (has_forks_ && passes(node, item)) item.branches[node] = std::exchange(item.sample, std::nullopt);
  }
}

void Work::process(std::size_t node, Chunk& chunk, Item& item) {
  const PathNode& at = path_.nodes[node];
  const Position position = chunk.slice->position;
  const Role role = at.node->role;
  Record& sample = item.sample.value();
  sample.default_fill = at.fill;
  sample.raster_fill = at.raster_fill;
  sample.load = &at.stage->load;
  sample.batch_key = at.random.keyed(~std::uint64_t(position.epoch)).keyed(std::uint64_t(position.batch)).key();
  if (role == Role::reader) read(at, item);
  if (role == Role::transform && !nodes_[node].takes_pairs && acts(at, *chunk.slice)) transform(node, chunk, item);
  if (role == Role::batcher && !path_.discards) place(at, *chunk.slice, item);
}

void Work::read(const PathNode& at, Item& item) {
  if (path_.read_instead) return path_.read_instead(item.draw.index);
  const PathReader& reader = path_.readers[item.draw.reader];
  Record& sample = item.sample.value();
  sample.reader = item.draw.reader;
  sample.index = item.draw.index;
  const auto& ability = *static_cast<const flowrun_reader*>(nodes_[reader.node].ability);
  flowrun_status status = ability.read(at.stage->instance(), item.draw.index, &sample);
  if (sample.key.empty()) sample.key = std::to_string(item.draw.index);
  sample.key.insert(0, reader.key_prefix);
  if (status == FLOWRUN_OK) {
    status = guard([&] {
      check_rows(sample);
      renumber_classes(sample, reader.class_numbers);
      if (!reader.keypoint_mirror.is_null()) sample.attributes.entry(keypoint_mirror) = reader.keypoint_mirror;
      show(at, item);
    });
  }
  survives(status, at, item);
}

flowrun_status Work::apply(std::size_t node, Chunk& chunk, Item& item) const {
  const PathNode& at = path_.nodes[node];
  const NodeState& state = nodes_[node];
  Record& sample = item.sample.value();
  const std::uint64_t key = random_for(at, *chunk.slice, item).key();
  if (state.partners == nullptr) {
    return static_cast<const flowrun_transform*>(state.ability)->apply(at.stage->instance(), &sample, key);
  }
  std::vector<flowrun_sample*> partners;
  for (Item& other : chunk.items) {
    if (other.joins_at != node || &chunk.items[other.owner] != &item || !other.sample) continue;
    other.sample->default_fill = sample.default_fill;
    other.sample->load = sample.load;
    other.sample->batch_key = sample.batch_key;
    partners.push_back(&*other.sample);
  }
  return state.partners->apply(at.stage->instance(), &sample, partners.data(), std::int32_t(partners.size()), key);
}

// A keeper that samples cannot start at, as behind a fork, is handed the image that it has kept.
void Work::transform(std::size_t node, Chunk& chunk, Item& item) {
  const PathNode& at = path_.nodes[node];
  Record& sample = item.sample.value();
  const bool starts_here = node == path_.readers[item.draw.reader].keeper;
  auto* const store = starts_here || at.keeps_images ? &nodes_[node].kept[item.draw.reader] : nullptr;
  if (store != nullptr && !starts_here) {
    const auto found = store->find(item.draw.index);
    if (found != store->end()) sample.insert(found->second.fields()[0]);
    sample.attributes.entry("kept") = found != store->end();
  }
  flowrun_status status = apply(node, chunk, item);
  if (status == FLOWRUN_OK) {
    status = guard([&] {
      check_rows(sample);
      show(at, item);
      if (store != nullptr) {
        const bool keeps = sample.attributes["kept"] == Value(true);
        sample.attributes.erase("kept");
        if (keeps && !store->contains(item.draw.index)) {
          store->emplace(item.draw.index, starts_here ? sample : image_alone(sample));
        }
      }
      if (!path_.fuse) std::ranges::for_each(sample.fields(), &StoredField::render);
    });
  }
  survives(status, at, item);
}

// Partners have no neighbours, and outside the node's span no sample has.
void Work::transform_pairs(std::size_t node, Chunk& chunk) {
  const std::size_t paired = acts(path_.nodes[node], *chunk.slice) ? chunk.end - chunk.begin : 0;
  for (std::size_t first = 0; first < chunk.items.size();) {
    const std::size_t count = first + 1 < paired ? 2 : 1;
    if (node < chunk.items[first].joins_at) {
      transform_pair(node, *chunk.slice, std::span(chunk.items).subspan(first, count));
    }
    first += count;
  }
}

void Work::transform_pair(std::size_t node, const Slice& slice, std::span<Item> pair) {
  const PathNode& at = path_.nodes[node];
  const auto& ability = *static_cast<const flowrun_pair_transform*>(nodes_[node].ability);
  std::vector<Record*> samples;
  for (Item& item : pair) {
    if (item.sample) samples.push_back(&*item.sample);
  }
  if (samples.empty()) return;
  flowrun_status status = ability.apply(at.stage->instance(), samples[0], samples.size() > 1 ? samples[1] : nullptr,
                                        random_for(at, slice, pair[0]).key());
  if (status == FLOWRUN_OK) {
    status = guard([&] {
      for (const Record* sample : samples) check_rows(*sample);
    });
  }
  if (status == FLOWRUN_OK) return;
  const std::string reason = last_failure;
  for (Item& item : pair) {
    last_failure = reason;
    if (item.sample) survives(status, at, item);
  }
}

void Work::show(const PathNode& at, Item& item) const {
  if (path_.inspect && !item.is_partner()) {
    path_.inspect(std::size_t(&at - path_.nodes.data()), item.draw, item.sample.value());
  }
}

}  // namespace flowrun::runtime
