#include "runtime/pipeline/work.hpp"

#include <algorithm>
#include <flowrun/contracts/batch.hpp>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/base/console.hpp"
#include "runtime/base/status.hpp"
#include "runtime/sample/batch_images.hpp"
#include "runtime/sample/edits.hpp"
#include "runtime/setup/skipping.hpp"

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

void renumber_labels(Record& sample, const std::vector<std::int64_t>& numbers) {
  for (StoredField& field : sample.fields()) {
    if (field.meaning != Meaning::labels) continue;
    for (std::int64_t& label : sample.open(field.name, true).tensor().values<std::int64_t>()) {
      if (label < 0 || label >= std::ssize(numbers)) {
        throw Error(formatted("the label {} is not among the {} that the reader's `setup` named", label,
                              counted(std::ssize(numbers), "class")));
      }
      label = numbers[std::size_t(label)];
    }
  }
}

// Objects are small or large by the original's pixels, which an evaluator of boxes must therefore get back to.
bool ends_in_scored_boxes(const DataPath& path) {
  return path.stream[&contract::Stream::fields].contains("boxes") &&
         std::ranges::count(path.batcher().outputs, Role::evaluator, &GraphNode::role) > 0;
}

// Of several images, the boxes belong to the first.
Value map_to_original(const Record& sample) {
  Affine map;
  if (const auto image = std::ranges::find_if(sample.fields(), &StoredField::is_picture);
      image != sample.fields().end()) {
    const std::optional<ImagePlan>& plan = image->plan;
    map = plan ? plan->to_source.then(image->to_original) : image->to_original;
  }
  return Value::list({map.xx, map.xy, map.dx, map.yx, map.yy, map.dy});
}

// A skipped sample makes its own group smaller, so that the others keep their members on any number of replicas.
std::vector<std::int64_t> group_rows(const Slice& slice) {
  std::vector<std::int64_t> rows;
  auto slot = slice.planned.begin();
  for (const Stretch& part : slice.parts) {
    for (std::int64_t place = part.begin; place < part.end; ++place, ++slot) {
      if ((place - part.begin) % slice.group == 0) rows.push_back(0);
      rows.back() += slot->arrived ? 1 : 0;
    }
  }
  std::erase(rows, 0);
  return rows;
}

}  // namespace

Work::Work(const DataPath& path) : path_(path), maps_back_(ends_in_scored_boxes(path)), skipped_(path.readers.size()) {
  chunk_size_ =
      std::size_t(std::ranges::min_element(path.readers, {}, &PathReader::samples_per_chunk)->samples_per_chunk);
  for (const PathNode& at : path.nodes) {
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
  }
  const Value& fields = path.stream[&contract::Stream::fields];
  for (const std::string& name : fields.keys()) {
    const Value& normalization = fields[name][&contract::FieldDescription::normalization];
    if (normalization.is_null()) continue;
    detail::assign(normalizations_[name].mean, normalization["mean"]);
    detail::assign(normalizations_[name].deviation, normalization["std"]);
  }
}

void Work::draw(Chunk& chunk) const {
  Slice& slice = *chunk.slice;
  chunk.items.clear();
  chunk.items.reserve(chunk.end - chunk.begin);
  auto part = slice.parts.begin();
  std::int64_t before = 0;  // the slots of the parts before it
  for (std::size_t slot = chunk.begin; slot < chunk.end; ++slot) {
    for (; std::int64_t(slot) - before >= part->end - part->begin; ++part) before += part->end - part->begin;
    const Draw draw = path_.sampler.draw(slice.position.epoch, part->begin + std::int64_t(slot) - before);
    slice.planned[slot].index = draw.index;
    Item& item = chunk.items.emplace_back();
    item.draw = draw;
    item.slot = slot;
    if (has_forks_) item.branches.resize(path_.nodes.size());
    if (const std::optional<std::size_t> keeper = path_.readers[draw.reader].keeper) {
      const auto& kept = nodes_[*keeper].kept[draw.reader];
      if (const auto found = kept.find(draw.index); found != kept.end()) item.kept = &found->second;
    }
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

void Work::process(std::size_t node, Chunk& chunk) {
  const PathNode& at = path_.nodes[node];
  const NodeState& state = nodes_[node];
  const Role role = at.node->role;
  std::optional<BusyTimer> timer;
  std::int64_t samples = 0;
  for (Item& item : chunk.items) {
    if (!state.readers[item.draw.reader]) continue;
    if (has_forks_) take_inputs(node, item);
    if (role == Role::reader) item.kept != nullptr ? item.sample.emplace(*item.kept) : item.sample.emplace();
    if (!item.sample || at.stage == nullptr) continue;
    ++samples;
    if (item.kept != nullptr && node <= path_.readers[item.draw.reader].keeper) continue;
    if (!timer) timer.emplace(&at.stage->load);
    item.sample->default_fill = at.fill;
    item.sample->load = &at.stage->load;
    if (role == Role::reader) read(at, item);
    if (role == Role::transform && !state.takes_pairs) transform(node, chunk, item);
    if (role == Role::batcher && !path_.discards) place(at, *chunk.slice, item);
  }
  if (state.takes_pairs) transform_pairs(node, chunk);
  if (samples > 0) LocalCounts::add(at.stage->load, 0, samples);
  for (Item& item : chunk.items) {
    if (has_forks_ && state.readers[item.draw.reader]) item.branches[node] = std::exchange(item.sample, std::nullopt);
  }
}

void Work::read(const PathNode& at, Item& item) {
  if (path_.read_instead) return path_.read_instead(item.draw.index);
  const PathReader& reader = path_.readers[item.draw.reader];
  Record& sample = item.sample.value();
  const auto& ability = *static_cast<const flowrun_reader*>(nodes_[reader.node].ability);
  flowrun_status status = ability.read(at.stage->instance(), item.draw.index, &sample);
  if (sample.key.empty()) sample.key = std::to_string(item.draw.index);
  sample.key.insert(0, reader.key_prefix);
  if (status == FLOWRUN_OK) {
    status = guard([&] {
      check_rows(sample);
      renumber_labels(sample, reader.class_numbers);
      show(at, item);
    });
  }
  survives(status, at, item);
}

// A keeper that samples cannot start at, as behind a fork, is handed the image that it has kept.
void Work::transform(std::size_t node, const Chunk& chunk, Item& item) {
  const PathNode& at = path_.nodes[node];
  NodeState& state = nodes_[node];
  Record& sample = item.sample.value();
  const bool starts_here = node == path_.readers[item.draw.reader].keeper;
  std::optional<Record> decoded;
  flowrun_status status = FLOWRUN_OK;
  if (at.keeps_images && !starts_here) {
    const auto found = state.kept[item.draw.reader].find(item.draw.index);
    const bool is_kept = found != state.kept[item.draw.reader].end();
    status = guard(
        [&] { is_kept ? sample.insert(found->second.at("image")) : decoded.emplace().insert(sample.open("image")); });
    sample.attributes.entry("kept") = is_kept;
  }
  const Random random =
      at.random.keyed(std::uint64_t(chunk.slice->position.epoch)).keyed(std::uint64_t(item.draw.position));
  if (status == FLOWRUN_OK) {
    status = static_cast<const flowrun_transform*>(state.ability)->apply(at.stage->instance(), &sample, random.key());
  }
  if (status == FLOWRUN_OK) {
    status = guard([&] {
      check_rows(sample);
      show(at, item);
      if (starts_here || at.keeps_images) {
        const bool keeps = sample.attributes["kept"] == Value(true);
        sample.attributes.erase("kept");
        if (keeps && (starts_here || decoded)) {
          state.kept[item.draw.reader].emplace(item.draw.index, decoded.value_or(sample));
        }
      }
      if (!path_.fuse) std::ranges::for_each(sample.fields(), &StoredField::render);
    });
  }
  survives(status, at, item);
}

void Work::transform_pairs(std::size_t node, Chunk& chunk) {
  const PathNode& at = path_.nodes[node];
  const auto& ability = *static_cast<const flowrun_pair_transform*>(nodes_[node].ability);
  for (std::size_t first = 0; first < chunk.items.size(); first += 2) {
    const std::span<Item> pair =
        std::span(chunk.items).subspan(first, std::min<std::size_t>(2, chunk.items.size() - first));
    std::vector<Record*> samples;
    for (Item& item : pair) {
      if (item.sample) samples.push_back(&*item.sample);
    }
    if (samples.empty()) continue;
    const Random random =
        at.random.keyed(std::uint64_t(chunk.slice->position.epoch)).keyed(std::uint64_t(pair[0].draw.position));
    flowrun_status status =
        ability.apply(at.stage->instance(), samples[0], samples.size() > 1 ? samples[1] : nullptr, random.key());
    if (status == FLOWRUN_OK) {
      status = guard([&] {
        for (const Record* sample : samples) check_rows(*sample);
      });
    }
    if (status == FLOWRUN_OK) continue;
    const std::string reason = last_failure;
    for (Item& item : pair) {
      last_failure = reason;
      if (item.sample) survives(status, at, item);
    }
  }
}

void Work::show(const PathNode& at, Item& item) const {
  if (path_.inspect) path_.inspect(std::size_t(&at - path_.nodes.data()), item.draw, item.sample.value());
}

void Work::place(const PathNode& at, Slice& slice, Item& item) {
  Record& sample = item.sample.value();
  const auto& ability = *static_cast<const flowrun_batcher*>(nodes_.back().ability);
  if (at.joins) at.stage->check(guard([&] { check_rows(sample); }));
  show(at, item);
  // A stage that replaces an image after `normalize` must not undo what the stream promises.
  for (const auto& [name, normalization] : normalizations_) {
    StoredField* image = sample.find(name);
    if (image != nullptr && image->normalization == Normalization{}) image->normalization = normalization;
  }
  if (maps_back_) sample.attributes.entry("to_original") = map_to_original(sample);
  if (!slice.begun) {
    const std::scoped_lock lock(slice.beginning);
    if (!slice.begun) {
      slice.placed.resize(slice.planned.size());
      at.stage->check(ability.begin(at.stage->instance(), &slice.batch, std::ssize(slice.placed), &sample));
      slice.begun = true;
    }
  }
  if (survives(ability.place(at.stage->instance(), &slice.batch, std::int64_t(item.slot), &sample), at, item)) {
    slice.placed[item.slot] = std::move(item.sample);
  }
}

void Work::finish(Slice& slice) const {
  const PathNode& at = path_.nodes.back();
  const BusyTimer timer(&at.stage->load);
  std::vector<flowrun_sample*> samples;
  Value keys = Value::list();
  Value maps = Value::list();
  std::vector<std::int64_t> rows;  // by part
  slice.placed.resize(slice.planned.size());
  for (const Stretch& part : slice.parts) {
    rows.push_back(0);
    for (std::int64_t place = part.begin; place < part.end; ++place) {
      std::optional<Record>& sample = slice.placed[samples.size()];
      slice.planned[samples.size()].arrived = sample.has_value();
      samples.push_back(sample ? &*sample : nullptr);
      if (!sample) continue;
      ++rows.back();
      keys.append(sample->key);
      if (maps_back_) maps.append(sample->attributes["to_original"]);
    }
  }
  if (keys.size() == 0) {
    slice.batch = Record();
  } else {
    const auto& ability = *static_cast<const flowrun_batcher*>(nodes_.back().ability);
    at.stage->check(guard([&] { close_holes(slice.batch, samples); }));
    at.stage->check(ability.finish(at.stage->instance(), &slice.batch, samples.data(), std::ssize(samples)));
  }
  slice.batch.attributes.entry(&contract::Batch::keys) = std::move(keys);
  if (maps_back_) slice.batch.attributes.entry(&contract::Batch::to_original) = std::move(maps);
  if (slice.group > 1) slice.batch.attributes.entry(&contract::Batch::groups) = Value::list(group_rows(slice));
  if (rows.size() > 1) slice.batch.attributes.entry(&contract::Batch::parts) = Value::list(rows);
  slice.placed.clear();
}

bool Work::survives(flowrun_status status, const PathNode& at, Item& item) {
  if (status == FLOWRUN_OK) return true;
  const Record& sample = item.sample.value();
  if (status == FLOWRUN_UNREADABLE) {
    skip(item, std::exchange(last_failure, {}));
  } else if (status == FLOWRUN_DROPPED) {
    last_failure.clear();
    ++at.stage->load.dropped;
  } else if (status == FLOWRUN_REFUSED && at.stage->findings().keeps_refusals) {
    at.stage->findings().add({"sample_refused", Action::refused, sample.file.empty() ? sample.key : sample.file, 0,
                              formatted("at {}: {}", at.node->id, std::exchange(last_failure, {}))});
  } else {
    at.stage->check(status, formatted("the sample \"{}\"", sample.key));
  }
  item.sample.reset();
  return false;
}

void Work::skip(const Item& item, const std::string& reason) {
  const Record& sample = item.sample.value();
  const PathReader& reader = path_.readers[item.draw.reader];
  const PathNode& at = path_.nodes[reader.node];
  const std::string& file = sample.file.empty() ? sample.key : sample.file;
  const std::scoped_lock lock(mutex_);
  std::map<std::int64_t, Finding>& skipped = skipped_[item.draw.reader];
  const Finding fault{"unreadable_sample", Action::skipped, file, 0, reason};
  if (!skipped.emplace(item.draw.index, fault).second) return;
  new_skips_.append(Value::list({std::int64_t(item.draw.reader), item.draw.index, file, reason}));
  Findings& findings = at.stage->findings();
  const bool is_early = std::ssize(skipped) <= always_skippable;
  findings.add(fault, /*is_told=*/is_early || reader.reads_inputs);
  if (reader.reads_inputs || findings.keeps_refusals) return;
  if (is_early) warn(with_name_on_one_line(formatted("skipping {}: {}", file, reason), file));
  refuse_too_many_skipped(*at.node, std::ssize(skipped), reader.count, fault, findings);
}

Value Work::take_new_skips() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(new_skips_, Value::list());
}

void Work::merge_skips(const Value& skips) {
  const std::scoped_lock lock(mutex_);
  for (const Value& skip : skips.items()) {
    const std::vector<Value>& parts = skip.items();
    skipped_.at(std::size_t(parts.at(0).integer()))
        .try_emplace(parts.at(1).integer(), Finding{.file = parts.at(2).text(), .message = parts.at(3).text()});
  }
}

void Work::judge_skipped() const {
  const std::scoped_lock lock(mutex_);
  for (std::size_t i = 0; i < skipped_.size(); ++i) {
    if (skipped_[i].empty()) continue;
    const PathNode& at = path_.nodes[path_.readers[i].node];
    refuse_too_many_skipped(*at.node, std::ssize(skipped_[i]), path_.readers[i].count, skipped_[i].begin()->second,
                            at.stage->findings());
  }
}

}  // namespace flowrun::runtime
