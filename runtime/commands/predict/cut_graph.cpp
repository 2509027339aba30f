#include "runtime/commands/predict/cut_graph.hpp"

#include <algorithm>
#include <array>
#include <flowrun/contracts/snapshot.hpp>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/base/console.hpp"
#include "runtime/graph/graph.hpp"
#include "runtime/graph/override.hpp"
#include "runtime/plugin/parameters/variables.hpp"
#include "runtime/setup/streams.hpp"

namespace flowrun::runtime {
namespace {

using Ids = std::vector<std::string>;

bool has_role(const Value& stored, const std::string& id, Role role) {
  return stored["layout"]["roles"][id] == Value(name_of(role));
}

std::string id_of(const Setting& chain, const Setting& node) { return chain.key + "." + node_name(node); }

Setting node_of(const Value& keys, const Document& document) {
  return Setting::of(keys, {document.origin.source, 0, std::filesystem::current_path()});
}

// From the readers to the evaluator.
Ids validation_of(const Value& stored, const Document& document, const std::string& chain) {
  const Value& validations = stored["layout"]["validations"];
  if (validations.size() == 0) {
    refuse(document.origin, "the run has no validation chain", "`flowrun predict` applies its model to files");
  }
  if (chain.empty()) return validations.items()[0].texts();
  if (!validations.contains(chain)) {
    refuse({"--chain " + chain, 0, {}}, formatted("the run has not evaluated a chain \"{}\"", chain),
           did_you_mean(chain, validations.keys()) + "it has: " + join(validations.keys()));
  }
  return validations[chain].texts();
}

std::string batcher_among(const Value& stored, const Ids& kept) {
  const auto is_batcher = [&](const std::string& id) { return has_role(stored, id, Role::batcher); };
  return kept.at(std::size_t(std::ranges::find_if(kept, is_batcher) - kept.begin()));
}

bool is_needed(const Setting& chain, const Setting& node, const Value& stored, const Ids& kept) {
  const std::string id = id_of(chain, node);
  // One that the run did not have has been added by --set.
  if (!stored["layout"]["roles"].contains(id)) {
    return std::ranges::any_of(kept, [&](const std::string& other) { return other.starts_with(chain.key + "."); });
  }
  const Setting* enabled = node.find("enabled");
  const bool is_idle_reader =
      has_role(stored, id, Role::reader) && enabled != nullptr && enabled->scalar == Value(false);
  return std::ranges::count(kept, id) > 0 || has_role(stored, id, Role::trainer) ||
         has_role(stored, id, Role::collective) || is_idle_reader;
}

// A graph's trainer must read from a batcher, so it gets one, which is never set up. Its size is the largest, so that
// `auto` takes every GPU: a model that is only applied has no gradients to exchange.
void keep_only(Document& document, const Value& stored, const Ids& kept) {
  for (Setting& chain : document.chains.items) {
    std::erase_if(chain.items, [&](const Setting& node) { return !is_needed(chain, node, stored, kept); });
    const auto trainer = std::ranges::find_if(
        chain.items, [&](const Setting& node) { return stored["layout"]["trainer"] == Value(id_of(chain, node)); });
    if (trainer == chain.items.end()) continue;
    trainer->erase("from");
    const Value reader = Value::table({{"stage", "image_files"}, {"name", "no data"}});
    const Value batcher = Value::table({{"stage", "batcher"}, {"name", "no batches"}, {"size", 10'000'000}});
    chain.items.insert(trainer, {node_of(reader, document), node_of(batcher, document)});
  }
  document.drop_unused_variables();
}

Value reader_of(const Value& stored, const Ids& inputs) {
  const Value& wanted = stored["stream"]["input_reader"];
  Value reader = wanted.is_null() ? Value::table({{"stage", "image_files"}}) : wanted;
  for (const std::string& input : inputs) reader.entry("files").append(Variables::escaped(input));
  return reader;
}

bool has_class_map(const Value& stored) {
  return std::ranges::any_of(stored["stream"]["fields"].items(), [](const Value& field) {
    return field[&contract::FieldDescription::meaning] == Value(name_of(Meaning::class_map));
  });
}

// A model that has learnt from a class map predicts one, which must not take padding for the image.
Value frame_node(const Value& stored) { return Value::table({{"stage", "frame"}, {"mask", has_class_map(stored)}}); }

void copy_keys(const Value& from, const Ids& keys, Value& to) {
  for (const std::string& key : keys) {
    if (!from[key].is_null()) to.entry(key) = from[key];
  }
}

// The training chain's last `resize` or `letterbox`, with its `stage`, or null. What is padded stays so through a
// later `resize`, and a mosaic pads what has not been stretched.
Value last_scaling(const Value& stored) {
  Value node;
  const auto chains = get_key(stored, &contract::Snapshot::preprocessing);
  if (chains.empty()) return node;
  for (const contract::PreprocessingStep& step : chains.front().second) {
    const bool pads = node["stage"] == Value("letterbox");
    const bool stretches = node.contains("size") || node.contains("width") || node["sizes"].size() > 0;
    const auto is_set = [&](const char* key) { return !step.parameters[key].is_null(); };
    if (is_set("scale") && !is_set("shorter_side") && !is_set("longer_side")) continue;  // it only augments
    if (step.stage == "resize" && pads) {
      copy_keys(step.parameters, {"sizes"}, node);
    } else if (step.stage == "resize" || step.stage == "letterbox") {
      node = Value::table({{"stage", step.stage}});
      copy_keys(step.parameters, step.parameters.keys(), node);
    } else if (step.stage == "mosaic" && !pads && !stretches) {
      node = Value::table({{"stage", "letterbox"}});
      copy_keys(step.parameters, {"size", "width", "height", "fill"}, node);
    }
  }
  return node;
}

// Such a model has learnt at the scale of its crops, and takes larger images too.
bool segments_crops(const Value& stored) {
  const auto chains = get_key(stored, &contract::Snapshot::preprocessing);
  if (chains.empty() || !has_class_map(stored)) return false;
  bool is_crop = false;
  for (const contract::PreprocessingStep& step : chains.front().second) {
    const Value& keys = step.parameters;
    const bool sets_size = !keys["size"].is_null() || !keys["width"].is_null() || keys["sizes"].size() > 0;
    if (sets_size && step.stage != "pad") is_crop = step.stage.ends_with("_crop");
  }
  return is_crop;
}

// The factor of the training's random scales: 1 for a range that holds it, and otherwise the range's middle.
double usual_scale(const Value& stored) {
  const auto chains = get_key(stored, &contract::Snapshot::preprocessing);
  double factor = 1;
  for (const contract::PreprocessingStep& step : chains.at(0).second) {
    if (step.stage != "resize" || step.parameters["scale"].is_null()) continue;
    const auto [low, high] = from_value<std::array<double, 2>>(step.parameters["scale"]);
    if (low > 1 || high < 1) factor *= (low + high) / 2;
  }
  return factor;
}

// What brings a photo to the size that the trainer got, or to the middle one of several. Null if nothing does.
Value scaling_node(const Value& stored) {
  auto image = from_value<contract::FieldDescription>(scene_of(stored["stream"]));
  if (segments_crops(stored)) image.size.reset();
  Value node = last_scaling(stored);
  auto sizes = from_value<std::vector<int>>(node["sizes"]);
  node.erase("sizes");
  node.erase("scale");  // which is random
  if (!image.size && sizes.empty()) return node;
  std::ranges::sort(sizes);
  const int middle = sizes.empty() ? 0 : sizes[sizes.size() / 2];
  const std::array<int, 2> size = image.size.value_or(std::array{middle, middle});
  for (const char* key : {"size", "shorter_side", "longer_side", "max_side", "like_torchvision"}) node.erase(key);
  if (node.is_null()) node.entry("stage") = "resize";
  if (image.padded_with) {
    node.entry("stage") = "letterbox";
    node.entry("fill") = Value::list(*image.padded_with);
  }
  node.entry("width") = size[0];
  node.entry("height") = size[1];
  return node;
}

std::string scaling_text(const Value& node) {
  if (node.is_null()) return "left at its size";
  const Value& width = node[node.contains("size") ? "size" : "width"];
  const Value& height = node[node.contains("size") ? "size" : "height"];
  if (width.is_null()) return "resized with its aspect kept";
  return formatted("{} to {} by {}", node["stage"] == Value("letterbox") ? "letterboxed" : "stretched", width.integer(),
                   height.integer());
}

bool allows_own_normalization(Document document, const std::string& evaluator) {
  Variables variables(document.vars);
  for (Setting& chain : document.chains.items) {
    for (Setting& node : chain.items) {
      Setting* key = id_of(chain, node) == evaluator ? node.find("own_normalization") : nullptr;
      if (key != nullptr) return variables.follow(*key).scalar == Value(true);
    }
  }
  return false;
}

// They may augment, or they may make what the model needs.
void warn_of_absent_batch_stages(const Value& stored) {
  const auto chains = get_key(stored, &contract::Snapshot::preprocessing);
  if (chains.empty()) return;
  for (const contract::PreprocessingStep& step : chains.front().second) {
    if (!has_role(stored, step.node, Role::batch_transform)) continue;
    warn(
        formatted("the inputs do not pass {}, as the batches of the training did\n  if the model needs that stage, "
                  "train with a validation chain that has it",
                  step.node));
  }
}

CutGraph with_plain_chain(Document document, const Value& stored, const Ids& inputs, InputSizes sizes) {
  warn_of_absent_batch_stages(stored);
  keep_only(document, stored, {});
  Value nodes = Value::list({reader_of(stored, inputs)});
  Value batcher = Value::table({{"stage", "batcher"}, {"size", 32}});
  const Value& image = stored["stream"]["fields"]["image"];
  Value decoder = stored["stream"]["decoding"];
  if (!image.is_null()) decoder.entry("stage") = "decoder";
  if (decoder.contains("stage")) {
    nodes.append(decoder);
    nodes.append(frame_node(stored));
    batcher.entry("size") = 1;
    copy_keys(image, {"dtype", "channels_last"}, batcher);
  }
  if (decoder.contains("stage") || scene_of(stored["stream"]).contains(&contract::FieldDescription::moved_by)) {
    const Value scaling = scaling_node(stored);
    if (!scaling.is_null()) nodes.append(scaling);
    std::string text = scaling_text(scaling);
    if (const double factor = segments_crops(stored) ? usual_scale(stored) : 1; factor != 1) {
      nodes.append(Value::table({{"stage", "resize"}, {"name", "scale"}, {"scale", Value::list({factor, factor})}}));
      text = formatted("{}scaled by {:.3g}", scaling.is_null() ? "" : text + ", ", factor);
    }
    if (const auto crop = get_key(scene_of(stored["stream"]), &contract::FieldDescription::size);
        crop && sizes == InputSizes::one && segments_crops(stored)) {
      nodes.append(Value::table({{"stage", "center_crop"}, {"width", (*crop)[0]}, {"height", (*crop)[1]}}));
      text += formatted(", cropped to {} by {}", (*crop)[0], (*crop)[1]);
    }
    note(formatted("the run has no validation chain, so each image is {}, and normalised as in training", text));
  }
  if (Value normalize = normalization_of(stored["stream"]); !normalize.is_null()) {
    normalize.entry("stage") = "normalize";
    nodes.append(normalize);
  }
  nodes.append(batcher);
  Setting chain = node_of(nodes, document);
  chain.key = "the inputs";
  document.chains.put(std::move(chain));
  return {std::move(document), "the inputs.batcher"};
}

}  // namespace

CutGraph cut_for_evaluation(Document document, const Value& stored, const std::string& chain) {
  const Ids kept = validation_of(stored, document, chain);
  keep_only(document, stored, kept);
  return {std::move(document), batcher_among(stored, kept)};
}

CutGraph cut_for_prediction(Document document, const Value& stored, const std::string& chain, const Ids& inputs,
                            InputSizes sizes) {
  if (stored["layout"]["validations"].size() == 0) return with_plain_chain(std::move(document), stored, inputs, sizes);
  Ids kept = validation_of(stored, document, chain);
  const bool own_normalization = allows_own_normalization(document, kept.back());
  kept.pop_back();
  keep_only(document, stored, kept);
  bool has_inputs = false;
  for (Setting& nodes : document.chains.items) {
    for (Setting& node : nodes.items) {
      if (const std::string id = id_of(nodes, node);
          !has_role(stored, id, Role::reader) || std::ranges::count(kept, id) == 0) {
        continue;
      }
      Value reader = reader_of(stored, inputs);
      reader.entry("name") = node_name(node);
      reader.entry("enabled") = !std::exchange(has_inputs, true);
      node = node_of(reader, document);
    }
  }
  document.drop_unused_variables();
  for (const std::string& id : kept) {
    if (stored["layout"]["decoders"].contains(id)) {
      Value frame = frame_node(stored);
      frame.entry("after") = id;
      apply_override(document, {id.substr(0, id.find('.')), "frame of " + id.substr(id.find('.') + 1)},
                     node_of(frame, document));
    }
  }
  return {std::move(document), batcher_among(stored, kept), own_normalization};
}

}  // namespace flowrun::runtime
