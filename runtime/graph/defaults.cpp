#include "runtime/graph/defaults.hpp"

#include <algorithm>

#include "formats/formatted.hpp"
#include "formats/json.hpp"

namespace flowrun::runtime {
namespace {

class Recorder {
 public:
  explicit Recorder(const Graph& graph) : catalog_(graph.catalog()) {
    if (graph.document().defaults.size() > 0) defaults = graph.document().defaults;
    add_keys(declarations_of<RunKeys>(), graph.run_values(), "run", "");
    for (const GraphNode* node : graph.nodes()) {
      values.entry(node->id + ".stage") = node->plugin->name();
      values.entry(node->id + ".enabled") = node->keys.enabled;
      if (node->role == Role::reader) {
        values.entry(node->id + ".shuffle") = node->reader_keys.shuffle;
        values.entry(node->id + ".balance") = node->reader_keys.balance;
        values.entry(node->id + ".max_skipped") = node->reader_keys.max_skipped;
      }
      for (const std::string& key : node->span.keys()) {
        values.entry(formatted("{}.{}", node->id, key)) = node->span[key];
      }
      add_keys(node->plugin->schema()["parameters"], node->parameters, node->id, node->plugin->name());
    }
  }

  Value values = Value::table();
  Value defaults = Value::table();

 private:
  // `stage` is empty where no default is recorded.
  void add_keys(const Value& declarations, const Value& given, const std::string& owner, const std::string& stage) {
    for (const Value& declaration : declarations.items()) {
      const std::string& name = declaration["name"].text();
      const std::string path = formatted("{}.{}", owner, name);
      const std::string key = stage.empty() || declaration["operational"].flag() ? "" : formatted("{}.{}", stage, name);
      if (!key.empty() && !declaration["default"].is_null()) defaults.entry(key) = declaration["default"];
      const Value& value = given[name];
      if (value.is_null()) continue;
      if (declaration["type"].text() == "table") {
        add_keys(declaration["parameters"], value, path, key);
      } else if (declaration["type"].text() == "plugin") {
        const std::string& type = value["type"].text();
        values.entry(path + ".type") = type;
        add_keys(catalog_.load(type).schema()["parameters"], value, path, key.empty() ? "" : type);
      } else {
        values.entry(path) = value;
      }
    }
  }

  Catalog& catalog_;
};

}  // namespace

Value resolved_values(const Graph& graph) { return Recorder(graph).values; }

Value stage_defaults(const Graph& graph) { return Recorder(graph).defaults; }

Value defaults_of_format_1() {
  Value defaults = Value::table({
      {"[node].allow_unaligned", true},
      {"[node].shuffle", false},
      {"coco_reader.class_ids", "by_name"},
      {"decoder.alpha", "ignore"},
      {"decoder.stated_size", "ignore"},
      {"decoder.unmarked_cmyk", "plain"},
      {"decoder.value_range", Value::list({0.0, 65535.0})},
      {"evaluator.own_normalization", true},
      {"folder_reader.allow_masks", true},
      {"folder_reader.fold_case", true},
      {"mat_reader.axes", "hwc"},
      {"mat_reader.label_order", "natural"},
      {"pack_reader.holdout_by", "place"},
      {"text_reader.learn_from", "all"},
      {"trainer.check_normalization", false},
      {"trainer.min_loaded", 0.0},
      {"voc_reader.subfolders", false},
      {"yolo_reader.class_ids", "by_name"},
      {"yolo_reader.long_lines", "polygons"},
      {"yolo_reader.sixth_number", "ignore"},
  });
  for (const char* format : {"coco", "pack", "voc", "yolo"}) {
    defaults.entry(formatted("{}_reader.boxes_on", format)) = "by_size";
  }
  for (const char* format : {"coco", "voc", "yolo"}) {
    defaults.entry(formatted("{}_reader.missing_images", format)) = "skip";
  }
  return defaults;
}

bool disagree(const Value& first, const Value& second) {
  return std::ranges::any_of(first.keys(), [&](const std::string& key) {
    return second.contains(key) && to_json(first[key]) != to_json(second[key]);
  });
}

}  // namespace flowrun::runtime
