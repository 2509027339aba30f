#include "runtime/commands/predict/cut_graph.hpp"

#include <algorithm>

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

Value frame_node() { return Value::table({{"stage", "frame"}}); }

CutGraph with_plain_chain(Document document, const Value& stored, const Ids& inputs) {
  keep_only(document, stored, {});
  Value nodes = Value::list({reader_of(stored, inputs)});
  if (const Value& image = stored["stream"]["fields"]["image"]; !image.is_null()) {
    Value decoder = stored["stream"]["decoding"];
    decoder.entry("stage") = "decoder";
    nodes.append(decoder);
    nodes.append(frame_node());
    if (const Value& size = image[&contract::FieldDescription::size]; !size.is_null()) {
      nodes.append(Value::table({{"stage", "resize"}, {"width", size.items().at(0)}, {"height", size.items().at(1)}}));
    }
    if (Value normalize = normalization_of(stored["stream"]); !normalize.is_null()) {
      normalize.entry("stage") = "normalize";
      nodes.append(normalize);
    }
    note("the run has no validation chain, so each image is stretched and normalised to what the trainer got");
  }
  nodes.append(Value::table({{"stage", "batcher"}, {"size", stored["stream"]["fields"].contains("image") ? 1 : 32}}));
  Setting chain = node_of(nodes, document);
  chain.key = "the inputs";
  document.chains.put(std::move(chain));
  return {std::move(document), "the inputs.batcher"};
}

}  // namespace

CutGraph cut_for_evaluation(Document document, const Value& stored, const std::string& chain) {
  const Ids kept = validation_of(stored, document, chain);
  keep_only(document, stored, kept);
  return {std::move(document), kept.at(kept.size() - 2)};
}

CutGraph cut_for_prediction(Document document, const Value& stored, const std::string& chain, const Ids& inputs) {
  if (stored["layout"]["validations"].size() == 0) return with_plain_chain(std::move(document), stored, inputs);
  Ids kept = validation_of(stored, document, chain);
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
      Value frame = frame_node();
      frame.entry("after") = id;
      apply_override(document, {id.substr(0, id.find('.')), "frame of " + id.substr(id.find('.') + 1)},
                     node_of(frame, document));
    }
  }
  return {std::move(document), kept.back()};
}

}  // namespace flowrun::runtime
