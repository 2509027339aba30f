#include "runtime/graph/json_schema.hpp"

#include <algorithm>

#include "runtime/base/keys.hpp"
#include "runtime/graph/own_keys.hpp"

namespace flowrun::runtime {
namespace {

Value of_type(const Value& type) { return Value::table({{"type", type}}); }
Value reference_to(const std::string& name) { return Value::table({{"$ref", "#/definitions/" + name}}); }
Value any_of(std::initializer_list<Value> choices) { return Value::table({{"anyOf", Value::list(choices)}}); }

Value array_of(const Value& item, std::optional<int> length = std::nullopt) {
  Value array = Value::table({{"type", "array"}, {"items", item}});
  if (length) array.entry("minItems") = array.entry("maxItems") = *length;
  return array;
}

Value number_within(const Value& declaration, const char* type) {
  Value number = of_type(type);
  for (const auto& [ours, theirs] : {std::pair("min", "minimum"), {"max", "maximum"}, {"above", "exclusiveMinimum"}}) {
    if (declaration.contains(ours)) number.entry(theirs) = declaration[ours];
  }
  return number;
}

class SchemaWriter {
 public:
  explicit SchemaWriter(std::span<const Plugin* const> plugins) : plugins_(plugins) {}

  Value table_of(const Value& declarations) const {
    Value properties = Value::table();
    for (const Value& declaration : declarations.items()) {
      Value& property = properties.entry(declaration["name"].text()) =
          value_of(declaration, declaration["type"].text());
      property.entry("description") = declaration["doc"];
      if (!declaration["default"].is_null()) property.entry("default") = declaration["default"];
    }
    return Value::table({{"type", "object"}, {"properties", properties}, {"additionalProperties", false}});
  }

  // A table whose `key` names a plugin with one of these abilities. An unknown name may be one of the user's.
  Value choice_by(const char* key, const std::vector<std::string>& abilities) const {
    Value names = Value::list();
    Value cases = Value::list();
    for (const Plugin* plugin : plugins_) {
      if (std::ranges::none_of(abilities, [&](const std::string& ability) { return plugin->has(ability); })) continue;
      Value name = Value::table({{"const", plugin->name()}});
      const Value condition =
          Value::table({{"properties", Value::table({{key, name}})}, {"required", Value::list({key})}});
      // Its own keys cannot choose it again, as the transport of all_reduce would, without end.
      std::vector<const Plugin*> others(plugins_.begin(), plugins_.end());
      std::erase(others, plugin);
      Value keys = SchemaWriter(others).table_of(keys_of(*plugin, key == std::string_view("stage")));
      keys.entry("properties").entry(key) = true;
      for (const char* name_of_key : sample_keys) {
        if (works_on_batches(*plugin)) keys.entry("properties").erase(name_of_key);
      }
      cases.append(Value::table({{"if", condition}, {"then", keys}}));
      if (plugin->schema().contains("summary")) name.entry("description") = plugin->schema()["summary"];
      names.append(name);
    }
    names.append(of_type("string"));
    Value choice =
        Value::table({{"type", "object"}, {"properties", Value::table({{key, Value::table({{"anyOf", names}})}})}});
    if (cases.size() > 0) choice.entry("allOf") = cases;
    return choice;
  }

 private:
  static Value keys_of(const Plugin& plugin, bool as_node) {
    Value all = Value::list(plugin.schema()["parameters"].items());
    const auto add = [&](const Value& more) {
      for (const Value& declaration : more.items()) all.append(declaration);
    };
    if (as_node) add(declarations_of<NodeKeys>());
    if (as_node) add(keys_of_its_kind(plugin));
    return all;
  }

  Value value_of(const Value& declaration, const std::string& type) const {
    return any_of({literal_of(declaration, type), reference_to("variable")});
  }

  Value literal_of(const Value& declaration, const std::string& type) const {
    if (type == "arguments") return of_type("object");
    if (type == "list" || type == "map") {
      const Value item = value_of(declaration, declaration.contains("item") ? declaration["item"].text() : "text");
      return type == "map" ? Value::table({{"type", "object"}, {"additionalProperties", item}})
                           : any_of({array_of(item), item});
    }
    if (declaration.contains("choices")) return Value::table({{"enum", declaration["choices"]}});
    if (type == "boolean") return of_type("boolean");
    if (type == "integer" || type == "number") return number_within(declaration, type.c_str());
    if (type == "range") return array_of(value_of(declaration, "number"), 2);
    if (type == "color") {
      return any_of({array_of(value_of(declaration, "number"), 3), number_within(declaration, "number")});
    }
    if (type == "bytes") return of_type(Value::list({"string", "integer"}));
    // Text is short for a table with that `type`.
    if (type == "table") return any_of({table_of(declaration["parameters"]), of_type("string")});
    if (type == "plugin") return any_of({choice_by("type", {declaration["ability"].text()}), of_type("string")});
    return of_type("string");
  }

  std::span<const Plugin* const> plugins_;
};

Value described(Value schema, const char* description) {
  schema.entry("description") = description;
  return schema;
}

}  // namespace

Value graph_json_schema(std::span<const Plugin* const> plugins) {
  const SchemaWriter writer(plugins);
  Value node = writer.choice_by(
      "stage", {FLOWRUN_READER, FLOWRUN_TRANSFORM, FLOWRUN_PAIR_TRANSFORM, FLOWRUN_BATCHER, FLOWRUN_BATCH_TRANSFORM,
                FLOWRUN_TRAINER, FLOWRUN_COLLECTIVE, FLOWRUN_EVALUATOR, FLOWRUN_OBSERVER});
  node.entry("required") = Value::list({"stage"});
  const Value variable = Value::table({{"type", "string"}, {"pattern", R"(\$\{.+\})"}});
  const Value sections =
      Value::table({{"extends", described(of_type("string"), "The graph to inherit from: a file, or builtin:NAME.")},
                    {"vars", described(of_type("object"), "Values for ${name}.")},
                    {"run", writer.table_of(declarations_of<RunKeys>())},
                    {"set", described(of_type("object"), "Overrides, by the paths of --set.")}});
  return Value::table({{"$schema", "http://json-schema.org/draft-07/schema#"},
                       {"title", "A flowrun graph"},
                       {"type", "object"},
                       {"properties", sections},
                       {"additionalProperties", array_of(reference_to("node"))},
                       {"definitions", Value::table({{"node", node}, {"variable", variable}})}});
}

}  // namespace flowrun::runtime
