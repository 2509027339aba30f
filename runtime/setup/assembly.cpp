#include "runtime/setup/assembly.hpp"

#include <flowrun/task.h>

#include <algorithm>

#include "formats/formatted.hpp"
#include "runtime/base/console.hpp"
#include "runtime/base/locations.hpp"
#include "runtime/graph/wiring.hpp"
#include "runtime/setup/batch_stages.hpp"
#include "runtime/setup/batching.hpp"
#include "runtime/setup/skipping.hpp"
#include "runtime/setup/spans.hpp"
#include "runtime/setup/task.hpp"

namespace flowrun::runtime {
namespace {

// Of the memory that is not reserved, stages may claim a quarter. The rest is for the model and the batches.
constexpr std::size_t spare_fraction = 4;

std::vector<PathNode> nodes_up_to(const Graph& graph, const GraphNode& last) {
  const std::set<const GraphNode*> members = ancestry(last);
  std::vector<PathNode> nodes;
  for (const GraphNode* node : graph.nodes()) {
    if (!members.contains(node)) continue;
    PathNode added{
        .node = node, .joins = is_join(*node), .random = Random(std::uint64_t(graph.run().seed)).keyed(node->id)};
    for (const GraphNode* input : node->inputs) {
      const auto index = std::size_t(std::ranges::find(nodes, input, &PathNode::node) - nodes.begin());
      added.inputs.push_back(index);
      nodes[index].outputs.push_back(nodes.size());
    }
    nodes.push_back(std::move(added));
  }
  return nodes;
}

// For the keys of a stream that are meant for the host, and not for the stages after it.
Value take_key(Value& stream, const char* key) {
  Value value = stream[key];
  stream.erase(key);
  return value;
}

std::string take_text(Value& stream, const char* key) {
  return stream.contains(key) ? take_key(stream, key).text() : "";
}

void choose_key_prefixes(DataPath& path) {
  if (path.readers.size() < 2) return;
  const auto name_of_reader = [&](const PathReader& reader) { return path.nodes[reader.node].node->name; };
  for (PathReader& reader : path.readers) {
    const GraphNode& node = *path.nodes[reader.node].node;
    reader.key_prefix = (std::ranges::count(path.readers, node.name, name_of_reader) > 1 ? node.id : node.name) + "/";
  }
}

// Only a decoder may lie on the way: any other stage may draw random numbers, and a fork needs what was read.
void follow_decoding(const DataPath& path, PathReader& reader, const Streams& streams) {
  for (reader.last_alike = reader.node; path.nodes[reader.last_alike].outputs.size() == 1 && !reader.keeper;) {
    const std::size_t node = path.nodes[reader.last_alike].outputs[0];
    const PathNode& at = path.nodes[node];
    const Value& stream = streams.at(at.node);
    const Value id = at.node->id;
    if (at.joins) return;
    if (stream[&contract::Stream::kept_by] == id) {
      reader.keeper = node;
    } else if (at.stage != nullptr && !is_decoder(*at.node, stream)) {
      return;
    }
    reader.last_alike = node;
  }
}

// It acts by chance or leaves the geometry alone, and tells the stages after it nothing.
bool augments(const GraphNode& node, Value before, Value after) {
  const Value& schema = node.plugin->schema();
  for (Value* stream : {&before, &after}) {
    for (const std::string& field : (*stream)["fields"].keys()) {
      for (const char* key : {"changed_by", "moved_by"}) stream->entry("fields").entry(field).erase(key);
    }
  }
  const bool by_chance = std::ranges::any_of(schema["parameters"].items(), [](const Value& declaration) {
    return declaration["name"] == Value("probability");
  });
  return node.role == Role::transform && (by_chance || (schema["keeps_geometry"].flag() && before == after)) &&
         scene_of(before) == scene_of(after);
}

}  // namespace

Assembly::Assembly(const Graph& graph, const std::vector<const GraphNode*>& batchers, Restored restored)
    : graph_(graph),
      findings_(graph.catalog().check != nullptr ? *graph.catalog().check : own_findings_),
      classes_(std::move(restored.classes)),
      attachments_(std::move(restored.attachments)),
      spare_memory_(std::int64_t(graph.budget().memory / spare_fraction)) {
  for (const GraphNode* batcher : batchers) {
    DataPath& path = paths_.emplace_back();
    open_readers(path, *batcher);
    if (paths_.size() > 1 && graph.is_evaluated(*batcher) && warn_of_overlap(paths_[0], path, hashes_)) {
      validates_on_training_data_ = true;
    }
  }
  hashes_.clear();
  for (DataPath& path : paths_) {
    open_rest(path);
    if (graph.is_evaluated(path.batcher()) && path.batcher_stream.contains(&contract::Stream::repeats)) {
      refuse(path.batcher().origin,
             formatted("{} has `repeats`, so its validation would miss samples", path.batcher().id), "remove that key");
    }
    path.sampler = plan_batches(path, graph.run().seed);
    plan_spans(graph.run(), path);
    tell_of_batch_stages(graph, path, streams_);
  }
}

Stage& Assembly::add(const GraphNode& node, const Value& run, const Value& stream) {
  check_needs(node, *node.plugin, stream);
  const std::string label =
      formatted("{}: {}{}", node.origin.text(), node.id,
                node.name == node.plugin->name() ? "" : " (stage \"" + node.plugin->name() + "\")");
  Stage& stage =
      *(stages_[&node] = std::make_unique<Stage>(*node.plugin, node.parameters, label, graph_.catalog(), findings_));
  Value settings = run;
  add_task(stage, settings);
  for (const auto& [parameter, child] : stage.children()) check_needs(node, child.stage->plugin(), stream);

  stage.spare_memory = &spare_memory_;
  stage.load.name = node.id;
  if (graph_.devices().take_batches()) stage.load.accelerator = &graph_.devices().accelerator();
  stage.warns_of_findings = node.role == Role::observer;

  settings.entry("node") = node.id;
  settings.entry("seed") = graph_.run().seed;
  settings.entry("threads") = graph_.budget().threads;
  settings.entry("memory") = graph_.budget().memory;
  settings.entry("replicas") = graph_.budget().replicas;
  settings.entry("processes") = graph_.budget().processes;
  const bool stays_in_memory = node.role == Role::batcher && !graph_.devices().take_batches();
  settings.entry("device") = stays_in_memory ? "cpu" : graph_.devices().kind();
  if (const auto capability = graph_.devices().capability()) settings.entry("capability") = *capability;
  settings.entry("images") = graph_.images();
  settings.entry("checks") = findings_.keeps_refusals;
  if (has_cache_folder()) settings.entry("cache") = cache_folder().string();
  settings.entry("attachments") = attachments();
  Value& changed = streams_[&node] = stage.setup(settings, stream);
  const Value attached = take_key(changed, "attachments");
  for (const std::string& name : attached.keys()) {
    if (name.empty() || name.find('/') != std::string::npos || !attached_.insert(name).second) {
      refuse(node.origin, formatted("{} attaches a file as \"{}\"", node.id, name), "use a free name without a /");
    }
    attachments_.entry(name) = attached[name];
  }
  if (node.role == Role::reader) {
    hashes_[&node] = {take_text(changed, "key_hashes"), take_text(changed, "file_hashes"), changed["fingerprint"]};
  }
  for (const std::string& text : take_key(changed, "warnings").texts()) warn(formatted("{}: {}", label, text));
  for (const std::string& text : take_key(changed, "notes").texts()) note(formatted("{}: {}", node.id, text));
  const Value remedies = take_key(changed, "remedies");
  for (const Value& remedy : remedies.items()) remedies_.emplace_back(&node, from_value<Remedy>(remedy));
  if (const Value bytes = take_key(changed, "reserved_bytes"); !bytes.is_null()) {
    reserve_memory(node, std::size_t(bytes.integer()));
  }
  mark_changes(node, changed);
  return stage;
}

std::unique_ptr<Stage> Assembly::open(const std::string& name, Value run, const Value& stream) {
  std::unique_ptr<Stage> stage = create_with_defaults(name, graph_.catalog(), findings_);
  if (!stage->plugin().has(FLOWRUN_TASK)) add_task(*stage, run);
  run.entry(&contract::Run::attachments) = attachments();
  stage->setup(run, stream);
  return stage;
}

// Whichever stage is told what has been `trained` can reach its task.
void Assembly::add_task(Stage& stage, Value& run) {
  if (const Plugin* task = find_task(run[&contract::Run::trained], graph_.catalog())) {
    stage.add_child(FLOWRUN_TASK, create_with_defaults(task->name(), graph_.catalog(), findings_));
    run.entry(&contract::Run::task) = task->name();
  }
}

void Assembly::trace_into(Tracer* tracer) {
  tracer_ = tracer;
  for (auto& [node, stage] : stages_) stage->load.tracer = tracer;
}

Value Assembly::save_states() const {
  Value states = Value::table();
  for (const GraphNode* node : graph_.nodes()) {
    if (has(*node) && node->plugin->has(FLOWRUN_STATE)) states.entry(node->id) = stage(*node).save_state();
  }
  return states;
}

void Assembly::load_states(const Value& states) const {
  for (const GraphNode* node : graph_.nodes()) {
    if (!has(*node) || !node->plugin->has(FLOWRUN_STATE)) continue;
    if (states.contains(node->id)) stage(*node).load_state(states[node->id]);
  }
}

void Assembly::reserve_memory(const GraphNode& node, std::size_t bytes) {
  reserved_ += bytes;
  spare_memory_ -= std::int64_t(bytes / spare_fraction);
  if (reserved_ <= graph_.budget().memory) return;
  refuse(node.origin,
         formatted("with {}, stages reserve {} MiB, and the run has {} MiB of memory", node.id, reserved_ >> 20U,
                   graph_.budget().memory >> 20U),
         "lower their sizes");
}

void Assembly::open_readers(DataPath& path, const GraphNode& batcher) {
  path.nodes = nodes_up_to(graph_, end_of_data(batcher));
  const bool evaluated = graph_.is_evaluated(batcher);
  path.fuse = graph_.run().fuse;
  path.devices = &graph_.devices();
  const std::string images = graph_.images(batcher);
  if (images != "floats") path.route = images == "jpeg" ? ImageRoute::jpeg : ImageRoute::windows;
  for (std::size_t i = 0; i < path.nodes.size(); ++i) {
    const GraphNode& node = *path.nodes[i].node;
    if (node.role != Role::reader) continue;
    Stage& stage = *(path.nodes[i].stage = &add(node, Value::table({{"evaluated", evaluated}}), Value::table()));
    const auto report = [&](const char* kind, Action action, const std::string& text) {
      findings_.add({kind, action, node.origin.source, node.origin.line, text});
    };
    const ClassUnion::Reader own{stream(node)["classes"].texts(), stream(node)["exact_classes"].flag(), evaluated};
    streams_[&node].erase("exact_classes");
    PathReader reader{.node = i, .class_numbers = classes_.add(own, report)};
    reader.count = stage.sample_count();
    for (const Value& field : stream(node)[&contract::Stream::fields].items()) {
      if (const Value& mirror = field[&contract::FieldDescription::mirror]; mirror.size() > 0) {
        reader.keypoint_mirror = mirror;
      }
    }
    if (const Value faults = take_key(streams_[&node], "unreadable"); !faults.is_null()) {
      const std::int64_t count = faults["count"].integer();
      refuse_too_many_skipped(node, count, reader.count + count,
                              {.file = faults["place"].text(), .message = faults["message"].text()}, findings_);
    }
    if (reader.count < 1) refuse(node.origin, node.id + " has no samples", "point it at some data, or switch it off");
    if (const Value& hint = stream(node)["samples_per_chunk"]; !hint.is_null()) {
      reader.samples_per_chunk = std::max<std::int64_t>(1, hint.integer());
    }
    reader.blocks = blocks_of(node, stage, reader.count, take_key(streams_[&node], "blocks_at_once"));
    reader.reads_inputs = stream(node).contains("inputs");
    path.readers.push_back(std::move(reader));
  }
  choose_key_prefixes(path);
}

void Assembly::open_rest(DataPath& path) {
  for (PathNode& at : path.nodes) {
    const GraphNode& node = *at.node;
    if (node.role == Role::reader) {
      streams_[&node].entry("classes") = Value::list(classes());
      continue;
    }
    Inflow inflow = gather_inputs(node, streams_);
    at.input_of_field = std::move(inflow.input_of_field);
    if (node.keys.enabled) {
      at.stage = &add(node, {}, inflow.stream);
      if (node.span.size() > 0) allow_for_absence(graph_, path, node, inflow.stream, streams_[&node]);
      at.augments = augments(node, inflow.stream, stream(node));
      const Value& image = scene_of(inflow.stream);
      at.keeps_images =
          stream(node)["kept_by"] == Value(node.id) && image.contains(&contract::FieldDescription::decoded_by) &&
          image[&contract::FieldDescription::decoded_by] == image[&contract::FieldDescription::changed_by];
    } else {
      streams_[&node] = inflow.stream;
    }
  }
  path.stream = stream(*path.nodes.back().node);
  path.batcher_stream = stream(path.batcher());
  for (PathReader& reader : path.readers) follow_decoding(path, reader, streams_);

  for (auto at = path.nodes.rbegin(); at != path.nodes.rend(); ++at) {
    if (const Value normalization = normalization_of(stream(*at->node)); !normalization.is_null()) {
      if (normalization.contains("mean")) detail::assign(at->fill, normalization["mean"]);
    } else if (!at->outputs.empty()) {
      const PathNode& next = path.nodes[at->outputs[0]];
      at->fill = next.fill;
      detail::assign(at->raster_fill, normalization_of(stream(*next.node))["channel_mean"]);
      if (at->raster_fill.empty()) at->raster_fill = next.raster_fill;
    }
  }
}

}  // namespace flowrun::runtime
