#include "runtime/commands/check/inspection.hpp"

#include <algorithm>

#include "formats/bytes.hpp"
#include "formats/checksum.hpp"
#include "formats/formatted.hpp"
#include "runtime/base/progress.hpp"
#include "runtime/commands/check/augmenters.hpp"
#include "runtime/pipeline/pipeline.hpp"
#include "runtime/setup/streams.hpp"
#include "runtime/setup/task.hpp"

namespace flowrun::runtime {
namespace {

std::size_t decoder_after(const Assembly& assembly, const DataPath& path, std::size_t reader) {
  for (std::size_t node = reader; !path.nodes[node].outputs.empty(); node = path.nodes[node].outputs[0]) {
    const GraphNode& at = *path.nodes[node].node;
    if (is_decoder(at, assembly.stream(at))) return node;
  }
  return reader;
}

// The batcher, or the node before those at the path's end that move boxes by chance. Such a stage stays in the path
// if it also sets the size, and the slivers that it cuts are no fault of the data.
std::size_t last_node_without_chance(const Assembly& assembly, const DataPath& path) {
  std::size_t found = path.batcher_place();
  bool must_look_earlier = path.discards;
  for (std::size_t node = found; path.nodes[node].inputs.size() == 1;) {
    node = path.nodes[node].inputs[0];
    const PathNode& at = path.nodes[node];
    if (at.stage == nullptr) continue;
    if (must_look_earlier) found = node;
    must_look_earlier =
        scene_of(assembly.stream(*at.node))[&contract::FieldDescription::moved_by] == Value(at.node->id);
    if (must_look_earlier && !at.node->parameters.contains("probability")) break;
  }
  return found;
}

std::uint64_t mixed(std::uint64_t so_far, std::uint64_t part) { return flowrun_random(so_far ^ part, part); }

}  // namespace

Inspection::Inspection(Assembly& assembly, const DataPath& path, const Stage* task)
    : assembly_(assembly), path_(path), task_(task), statistics_(assembly.classes()) {
  std::vector<Mixture> all;
  std::int64_t chunk = 1;
  for (PathReader& reader : path_.readers) {
    all.push_back(path_.all_of(all.size()));
    sources_.push_back({decoder_after(assembly, path, reader.node),
                        !assembly.stream(*path.nodes[reader.node].node)["keys_are_places"].flag(),
                        std::vector<Hashes>(std::size_t(reader.count))});
    if (const std::optional<std::size_t> cache = std::exchange(reader.keeper, {})) path_.nodes[*cache].stage = nullptr;
    chunk = std::max(chunk, reader.samples_per_chunk);
  }
  const bool has_size = scene_of(path_.batcher_stream).contains(&contract::FieldDescription::size);
  bool lacks_fields = false;  // that a stage of pairs makes, and one on whole batches may need
  for (PathNode& at : path_.nodes) {
    if (lacks_fields && at.node->role == Role::batch_transform) at.stage = nullptr;
    lacks_fields = lacks_fields || at.node->takes_pairs();
    if (!is_augmenter(at) && !at.node->takes_pairs()) continue;
    // A mosaic may be all that gives the images one size, and then no batch can be made without it.
    if (takes_partners(at) && at.node->span.size() == 0 && !has_size) path_.discards = true;
    at.stage = nullptr;
  }
  task_node_ = last_node_without_chance(assembly, path_);
  // Whole decoded images wait for their batch, so it is small.
  path_.sampler = Sampler(Mixture::of(std::move(all)), false, Random(0), 4 * chunk * assembly.graph().budget().threads);
  path_.inspect = [this](std::size_t node, const Draw& draw, Record& sample) { see(node, draw, sample); };
}

void Inspection::run(const std::function<bool()>& is_stopped) {
  const Budget& budget = assembly_.graph().budget();
  const Sampler& sampler = path_.sampler;
  Engine engine(budget.threads);
  Pipeline pipeline(engine, path_, budget);
  pipeline.start({}, sampler.batches_per_epoch());
  Countdown countdown("checking " + path_.batcher().chain, sampler.samples_per_epoch());
  for (std::int64_t batch = 0; batch < sampler.batches_per_epoch(); ++batch) {
    if (is_stopped()) return;
    for (int replica = 0; replica < budget.local_replicas(); ++replica) pipeline.take(replica);
    countdown.update(sampler.consumed_by({0, batch}));
  }
  pipeline.work().judge_skipped();
}

void Inspection::see(std::size_t node, const Draw& draw, Record& sample) {
  Source& source = sources_[draw.reader];
  Hashes& hashes = source.samples[std::size_t(draw.index)];
  if (node == path_.readers[draw.reader].node) hashes = hashes_of(draw, sample);
  if (node == source.decoder) {
    statistics_.add(sample, hashes.whole);
    hashes.is_sound = true;
  }
  if (node == task_node_ && task_ != nullptr) {
    const flowrun_task task = functions_of(&task_->plugin());
    if (task.check != nullptr) task_->check(task.check(task_->instance(), &sample), sample.key);
  }
}

// The contents are the first field and any tokens. Labels count by name, since their numbers follow from the graph.
Inspection::Hashes Inspection::hashes_of(const Draw& draw, Record& sample) const {
  const std::string key = sample.key.substr(path_.readers[draw.reader].key_prefix.size());
  Hashes hashes{.whole = checksum(key)};
  if (sources_[draw.reader].has_keys && key != std::to_string(draw.index)) hashes.key = hashes.whole;
  for (StoredField& field : sample.fields()) {
    field.render();
    if (field.meaning == Meaning::labels) {
      for (const std::int64_t label : field.tensor().values<const std::int64_t>()) {
        hashes.whole = mixed(hashes.whole, checksum(assembly_.classes().at(std::size_t(label))));
      }
      continue;
    }
    const std::uint64_t sum = checksum(characters(field.tensor().bytes()));
    hashes.whole = mixed(hashes.whole, sum);
    if (field.meaning == Meaning::encoded || field.meaning == Meaning::image) {
      hashes.contents = sum;
    } else if (hashes.contents == 0 || field.meaning == Meaning::tokens) {
      hashes.contents = mixed(hashes.contents, sum);
    }
  }
  return hashes;
}

void Inspection::note_leaks(const Inspection& training) const {
  note_leaks(training, &Hashes::contents, "same_contents_in_training", "contents");
  note_leaks(training, &Hashes::key, "same_key_in_training", "key");
}

void Inspection::note_leaks(const Inspection& training, std::uint64_t Hashes::* part, const char* kind,
                            const char* noun) const {
  constexpr std::size_t most_named = 1000;
  const auto for_each_hash = [part](const Inspection& inspection, const auto& visit) {
    for (Draw draw; const Source& source : inspection.sources_) {
      for (draw.index = 0; draw.index < std::ssize(source.samples); ++draw.index) {
        if (const Hashes& hashes = source.samples[std::size_t(draw.index)]; hashes.is_sound && hashes.*part != 0) {
          visit(hashes.*part, draw);
        }
      }
      ++draw.reader;
    }
  };
  std::unordered_multimap<std::uint64_t, Draw> own;
  for_each_hash(*this, [&](std::uint64_t hash, const Draw& draw) { own.emplace(hash, draw); });
  std::vector<Finding> leaks;
  for_each_hash(training, [&](std::uint64_t hash, const Draw& twin) {
    for (auto found = own.find(hash); found != own.end(); found = own.find(hash)) {
      if (leaks.size() == most_named) {
        ++leaks.back().more;
      } else {
        leaks.push_back({kind, Action::noted, name_of(found->second), 0,
                         formatted("in {}, it has the {} of {} in {}", path_.batcher().chain, noun,
                                   training.name_of(twin), training.path_.batcher().chain)});
      }
      own.erase(found);
    }
  });
  for (const Finding& leak : leaks) assembly_.findings().add(leak);
}

std::string Inspection::name_of(const Draw& draw) const {
  Stage& stage = *path_.nodes[path_.readers[draw.reader].node].stage;
  Record sample;
  sample.load = &stage.load;
  stage.check(stage.ability<flowrun_reader>(FLOWRUN_READER).read(stage.instance(), draw.index, &sample));
  return !sample.file.empty() ? sample.file : !sample.key.empty() ? sample.key : std::to_string(draw.index);
}

}  // namespace flowrun::runtime
