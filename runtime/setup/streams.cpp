#include "runtime/setup/streams.hpp"

#include <algorithm>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/graph/wiring.hpp"

namespace flowrun::runtime {
namespace {

bool lists(const Value& meanings, const Value& meaning) { return std::ranges::count(meanings.items(), meaning) > 0; }

bool has_seen(const GraphNode& branch, const Value& field) {
  return std::ranges::any_of(ancestry(branch), [&](const GraphNode* node) {
    return field[&contract::FieldDescription::changed_by] == Value(node->id);
  });
}

Meaning meaning_of(const Value& field) {
  return find_meaning(field[&contract::FieldDescription::meaning].text()).value_or(Meaning::data);
}

// What others are placed on.
bool is_scene(Meaning meaning) { return meaning == Meaning::image || meaning == Meaning::raster; }

bool moves_pixels(const Value& schema) {
  return lists(schema["needs"], name_of(Meaning::image)) && !schema["keeps_geometry"].flag();
}

void refuse_parted_geometry(const GraphNode& node, const Value& fields) {
  Value frames = Value::list();
  for (const Value& field : fields.items()) {
    if (is_scene(meaning_of(field))) {
      frames.append(field[&contract::FieldDescription::moved_by]);
    }
  }
  for (const std::string& name : fields.keys()) {
    if (frames.size() == 0 || !is_placed(meaning_of(fields[name])) ||
        lists(frames, fields[name][&contract::FieldDescription::moved_by])) {
      continue;
    }
    refuse(
        node.origin,
        formatted("at {}, \"{}\" and the image come from branches that moved them differently, so they may not line up",
                  node.id, name),
        formatted("take both from one branch; if it is meant, set {}.allow_unaligned = true", node.id));
  }
}

// As a three-way merge: a field that one branch changed and the others left alone is taken from that branch.
Inflow join_branches(const GraphNode& node, const Streams& streams) {
  Inflow inflow{streams.at(node.inputs[0]), {}};
  Value& fields = inflow.stream.entry(&contract::Stream::fields);
  for (std::size_t input = 0; input < node.inputs.size(); ++input) {
    const Value& offered = streams.at(node.inputs[input])["fields"];
    for (const std::string& name : offered.keys()) {
      if (const auto taken = inflow.input_of_field.find(name); taken != inflow.input_of_field.end()) {
        if (has_seen(*node.inputs[taken->second], offered[name])) continue;
        if (!has_seen(*node.inputs[input], fields[name])) {
          refuse(node.origin,
                 formatted("the branches that meet at {} clash over the field \"{}\": both {} and {} change it",
                           node.id, name, fields[name][&contract::FieldDescription::changed_by].text(),
                           offered[name]["changed_by"].text()),
                 "rename or drop it in one of them with a `select` stage");
        }
      }
      fields.entry(name) = offered[name];
      inflow.input_of_field[name] = input;
    }
  }
  if (!node.keys.allow_unaligned) refuse_parted_geometry(node, fields);
  return inflow;
}

std::string field_list(const Value& stream) {
  std::vector<std::string> names;
  for (const std::string& name : stream[&contract::Stream::fields].keys()) {
    const std::string& meaning = stream[&contract::Stream::fields][name][&contract::FieldDescription::meaning].text();
    names.push_back(name == meaning ? name : formatted("{} ({})", name, meaning));
  }
  std::ranges::sort(names);
  return names.empty() ? "none" : join(names);
}

Inflow merge_readers(const GraphNode& node, const Streams& streams) {
  Value stream = streams.at(node.inputs[0]);
  for (const GraphNode* input : node.inputs) {
    if (field_list(streams.at(input)) != field_list(stream)) {
      refuse(node.origin,
             formatted("{} merges samples with different fields: {} has {}; {} has {}", node.id, node.inputs[0]->id,
                       field_list(stream), input->id, field_list(streams.at(input))),
             "give them the same ones with a `select` stage");
    }
    check_column_names(node, stream, streams.at(input));
    for (const std::string& name : stream[&contract::Stream::fields].keys()) {
      if (streams.at(input)[&contract::Stream::fields][name][&contract::FieldDescription::normalization] ==
          stream[&contract::Stream::fields][name][&contract::FieldDescription::normalization]) {
        continue;
      }
      refuse(node.origin, formatted("{} and {} normalise \"{}\" differently", node.inputs[0]->id, input->id, name),
             "normalise once, after they are merged");
    }
  }
  for (const std::string& name : streams.at(node.inputs[0])["fields"].keys()) {
    stream.entry(&contract::Stream::fields).entry(name).entry(&contract::FieldDescription::changed_by) = node.id;
  }
  return {stream, {}};
}

}  // namespace

Inflow gather_inputs(const GraphNode& node, const Streams& streams) {
  if (node.inputs.size() == 1) return {streams.at(node.inputs[0]), {}};
  return is_join(node) ? join_branches(node, streams) : merge_readers(node, streams);
}

void check_needs(const GraphNode& node, const Plugin& plugin, const Value& stream) {
  Value present = Value::list();
  for (const Value& field : stream[&contract::Stream::fields].items()) {
    present.append(field[&contract::FieldDescription::meaning]);
  }
  for (const char* key : {"needs", "reads"}) {
    for (const Value& meaning : plugin.schema()[key].items()) {
      if (lists(present, meaning)) continue;
      // A stage that names both takes either.
      const Value& wanted = plugin.schema()[key];
      if (meaning == Value(name_of(Meaning::raster)) && lists(wanted, name_of(Meaning::image))) continue;
      if (meaning == Value(name_of(Meaning::image)) && lists(present, name_of(Meaning::raster))) {
        const bool only_looks = key == std::string_view("reads");
        if (only_looks || moves_pixels(plugin.schema()) || lists(wanted, name_of(Meaning::raster))) continue;
        refuse(node.origin, formatted("{} needs an 8-bit RGB image, but gets a raster", node.id),
               "rasters pass only the augmenters that move pixels, so remove it");
      }
      const bool undecoded = meaning == Value(name_of(Meaning::image)) && lists(present, name_of(Meaning::encoded));
      refuse(node.origin,
             formatted("{} needs a field of {}, but gets: {}", node.id, meaning.text(), field_list(stream)),
             undecoded ? "it needs a decoder before it, switched on"
                       : "move it after the node that makes that field, or use a reader that has it");
    }
  }
}

void mark_changes(const GraphNode& node, Value& stream) {
  const Value& schema = node.plugin->schema();
  const bool moves = moves_pixels(schema);
  const bool filters = moves || lists(schema["needs"], name_of(Meaning::boxes));
  const Value per_box = Value::list(
      {name_of(Meaning::boxes), name_of(Meaning::labels), name_of(Meaning::attribute), name_of(Meaning::keypoints)});

  Value& fields = stream.entry(&contract::Stream::fields);
  const bool has_boxes = std::ranges::any_of(fields.items(), [](const Value& field) {
    return field[&contract::FieldDescription::meaning] == Value(name_of(Meaning::boxes));
  });
  for (const std::string& name : fields.keys()) {
    Value& field = fields.entry(name);
    const Value meaning = field[&contract::FieldDescription::meaning];
    const bool is_moved = moves && (is_placed(meaning_of(field)) || is_scene(meaning_of(field)));
    if (is_moved) field.entry(&contract::FieldDescription::moved_by) = node.id;
    if (!field.contains(&contract::FieldDescription::changed_by) || lists(schema["needs"], meaning) || is_moved ||
        (filters && has_boxes && lists(per_box, meaning))) {
      field.entry(&contract::FieldDescription::changed_by) = node.id;
    }
  }
}

void check_column_names(const GraphNode& node, const Value& first, const Value& second) {
  for (const std::string& field : first["fields"].keys()) {
    const std::vector<std::string> ones = first["fields"][field]["names"].texts();
    const std::vector<std::string> others = second["fields"][field]["names"].texts();
    if (ones == others || (ones.size() == others.size() && std::ranges::find_first_of(ones, others) == ones.end())) {
      continue;
    }
    refuse(node.origin,
           formatted("at {}, \"{}\" has the columns {} in one data set, and {} in another", node.id, field, join(ones),
                     join(others)),
           "give both the same ones in the same order, as with a reader's `target_columns` for targets");
  }
}

Value normalization_of(const Value& stream) {
  for (const Value& field : stream[&contract::Stream::fields].items()) {
    if (field.contains(&contract::FieldDescription::normalization)) {
      return field[&contract::FieldDescription::normalization];
    }
  }
  const Value& scene = scene_of(stream);
  if (scene[&contract::FieldDescription::mean].size() == 0) return {};
  return Value::table({{"channel_mean", scene[&contract::FieldDescription::mean]},
                       {"channel_std", scene[&contract::FieldDescription::std]}});
}

const Value& scene_of(const Value& stream) {
  const Value& fields = stream[&contract::Stream::fields];
  const bool has_raster = fields.contains("input") && meaning_of(fields["input"]) == Meaning::raster;
  return fields[has_raster && !fields.contains("image") ? "input" : "image"];
}

bool is_decoder(const GraphNode& node, const Value& stream) {
  return scene_of(stream)[&contract::FieldDescription::decoded_by] == Value(node.id);
}

void check_raster_shapes(const GraphNode& evaluator, const Value& trained, const Value& stream) {
  for (const auto& [name, field] : get_key(trained, &contract::Stream::fields)) {
    const std::vector<std::int64_t> other = get_key(stream, &contract::Stream::fields)[name].shape;
    if (field.shape.size() != 3 || other.size() != 3) continue;
    if (other[0] != field.shape[0]) {
      refuse(evaluator.origin,
             formatted("\"{}\" has {} in training, and {} in {}", name, counted(field.shape[0], "channel"), other[0],
                       evaluator.chain),
             "give both chains the same channels");
    }
    if (other == field.shape || !field.fixed_size) continue;
    refuse(evaluator.origin,
           formatted("the model takes \"{}\" at {} by {} only, and in {} it {}", name, field.shape[2], field.shape[1],
                     evaluator.chain, other[1] == 0 ? "may vary" : formatted("is {} by {}", other[2], other[1])),
           "give that chain a `center_crop` or a `resize` to the same size");
  }
}

}  // namespace flowrun::runtime
