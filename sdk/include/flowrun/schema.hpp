// A stage declares its parameters and fields here, once. Checking, `flowrun stages` and the reference come from it.
#pragma once

#include <flowrun/meaning.hpp>
#include <flowrun/parameter.hpp>
#include <flowrun/value.hpp>
#include <functional>
#include <list>
#include <string>
#include <utility>

namespace flowrun {

class Parameter {
 public:
  Parameter(Value declaration, std::function<void(const Value&)> assign)
      : declaration_(std::move(declaration)), assign_(std::move(assign)) {}

  // Bounds hold for each number of a range, colour or list.
  Parameter& between(double low, double high) { return at_least(low).at_most(high); }
  Parameter& at_least(double low) { return with("min", low); }
  Parameter& at_most(double high) { return with("max", high); }
  Parameter& above(double low) { return with("above", low); }
  Parameter& one_of(std::initializer_list<Value> choices) { return with("choices", Value::list(choices)); }

  Parameter& required() {
    declaration_.erase("default");
    return with("required", true);
  }

  // In a table with a `type`: refuses this key under any other type.
  Parameter& only_for(std::initializer_list<Value> types) { return with("only_for", Value::list(types)); }

  // For an interval: refuses minutes and the like.
  Parameter& in_steps() { return with("in_steps", true); }

  // For text: the name of another node, which must have this ability. The stage gets it as CHAIN.NAME.
  Parameter& names_node(const char* ability) { return with("type", "node").with("ability", ability); }

  // For a path: one that starts with `prefix`, as in "hf:", reaches the stage as it was written.
  Parameter& or_prefixed(const char* prefix) { return with("prefix", prefix); }
  Parameter& or_prefixed(std::initializer_list<Value> prefixes) { return with("prefix", Value::list(prefixes)); }

  // For a path: "" is allowed, so that a variable can stand for none.
  Parameter& or_empty() { return with("may_be_empty", true); }

  // For a plugin: its default type when the run is not on the CPU.
  Parameter& default_on_device(const char* type) { return with("default_on_device", type); }

  // It does not change what is computed, so it is left out of the run's hash, and a run resumes under another value.
  Parameter& operational() { return with("operational", true); }

 private:
  friend class Schema;

  Parameter& with(const char* key, Value value) {
    declaration_.entry(key) = std::move(value);
    return *this;
  }

  Value declaration_;
  std::function<void(const Value&)> assign_;
};

class Schema {
 public:
  Schema& summary(const std::string& text) { return with("summary", text); }

  // Parameters that it works with, in TOML, if its defaults will not do. `flowrun stages NAME --verify` takes them.
  Schema& example(const std::string& parameters) { return with("example", parameters); }

  // The stage is refused unless such a field reaches it. It may change what it `needs`, and with an image everything
  // that moves along; it only looks at what it `reads`. That tells clashing branches from harmless ones. A raster will
  // do for an image, unless the stage `keeps_geometry`.
  Schema& needs(Meaning meaning) { return append("needs", name_of(meaning)); }
  Schema& reads(Meaning meaning) { return append("reads", name_of(meaning)); }
  Schema& keeps_geometry() { return with("keeps_geometry", true); }

  Schema& makes(const std::string& field, Meaning meaning) {
    description_.entry("makes").entry(field) = name_of(meaning);
    return *this;
  }
  Schema& removes(const std::string& field) { return append("removes", field); }

  // For a stage that is not thread-safe: the host makes one call at a time.
  Schema& serial() { return with("serial", true); }

  // `member` holds the default, and later gets the graph's value. parameter.hpp lists the types. A struct with a
  // `describe` of its own is a table, and a std::optional has no default.
  template <class T>
  Parameter& param(const std::string& name, T& member, const std::string& doc) {
    if constexpr (requires(Schema& inner) { member.describe(inner); }) {
      Schema inner;
      member.describe(inner);
      return add(name, doc, Value::table({{"type", "table"}, {"parameters", inner.description()["parameters"]}}),
                 [inner](const Value& value) { inner.assign(value); });
    } else {
      return add(name, doc, detail::declare(member), [&member](const Value& value) { detail::assign(member, value); });
    }
  }

  // A table whose `type` names another plugin with this ability, and whose other keys are that plugin's parameters.
  // The stage reaches it through Node::child.
  Parameter& plugin(const std::string& name, const char* ability, const std::string& doc, Value default_type = {}) {
    return add(name, doc,
               Value::table({{"type", "plugin"}, {"ability", ability}, {"default", std::move(default_type)}}),
               [](const Value&) {});
  }

  Value description() const {
    Value result = description_;
    result.entry("parameters") = Value::list();
    for (const Parameter& parameter : parameters_) result.entry("parameters").append(parameter.declaration_);
    return result;
  }

  // Writes checked values into the members.
  void assign(const Value& values) const {
    for (const Parameter& parameter : parameters_) {
      const std::string& name = parameter.declaration_["name"].text();
      try {
        if (!values[name].is_null()) parameter.assign_(values[name]);
      } catch (const Refusal& refusal) {
        throw Refusal(name + ": " + refusal.what());
      }
    }
  }

 private:
  Schema& with(const char* key, Value value) {
    description_.entry(key) = std::move(value);
    return *this;
  }

  Schema& append(const char* key, Value value) {
    description_.entry(key).append(std::move(value));
    return *this;
  }

  Parameter& add(const std::string& name, const std::string& doc, Value declaration,
                 std::function<void(const Value&)> assign) {
    return parameters_.emplace_back(std::move(declaration), std::move(assign)).with("name", name).with("doc", doc);
  }

  Value description_ = Value::table();
  std::list<Parameter> parameters_;
};

}  // namespace flowrun
