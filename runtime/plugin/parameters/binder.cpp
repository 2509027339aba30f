#include "runtime/plugin/parameters/binder.hpp"

#include <algorithm>
#include <cmath>
#include <flowrun/storage.hpp>

#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "formats/text.hpp"
#include "runtime/plugin/parameters/faults.hpp"
#include "runtime/plugin/parameters/toml.hpp"
#include "runtime/plugin/parameters/units.hpp"

namespace flowrun::runtime {
namespace {

bool holds(const Value& list, const Value& item) { return std::ranges::count(list.items(), item) > 0; }

bool within_bounds(const Value& declaration, double number) {
  return std::isfinite(number) && (declaration["min"].is_null() || number >= declaration["min"].real()) &&
         (declaration["max"].is_null() || number <= declaration["max"].real()) &&
         (declaration["above"].is_null() || number > declaration["above"].real());
}

std::string bounds_in_words(const Value& declaration) {
  const auto bound = [&](const char* key) { return formatted("{:.10g}", declaration[key].real()); };
  const bool capped = declaration.contains("max");
  if (declaration.contains("above")) return " above " + bound("above") + (capped ? " and up to " + bound("max") : "");
  if (declaration.contains("min")) return " from " + bound("min") + (capped ? " to " + bound("max") : " up");
  return capped ? " up to " + bound("max") : "";
}

// The declaration of one item of a list, range, colour or map.
Value as_type(Value declaration, const Value& type) {
  declaration.entry("type") = type;
  return declaration;
}

Value item_type(const Value& declaration) { return declaration.contains("item") ? declaration["item"] : "text"; }

std::vector<std::string> prefixes_of(const Value& declaration) {
  const Value& prefix = declaration["prefix"];
  return prefix.type() == Value::Type::text ? std::vector{prefix.text()} : prefix.texts();
}

Value default_of(const Value& declaration, const Catalog& catalog) {
  return declaration[catalog.on_device && declaration.contains("default_on_device") ? "default_on_device" : "default"];
}

}  // namespace

std::string expectation(const Value& declaration) {
  const std::string& type = declaration["type"].text();
  const std::string bounds = bounds_in_words(declaration);
  if (type == "list") return "a list, each " + expectation(as_type(declaration, declaration["item"]));
  if (declaration.contains("choices")) {
    std::vector<std::string> choices;
    for (const Value& choice : declaration["choices"].items()) choices.push_back(to_json(choice));
    return "one of " + join(choices);
  }
  if (type == "boolean") return "true or false";
  if (type == "integer") return "a whole number" + bounds;
  if (type == "number") return "a number" + bounds;
  if (type == "range") return "[low, high]" + bounds;
  if (type == "color") return "[r, g, b] or one level" + bounds;
  if (type == "bytes") return "a size such as \"2 GiB\"";
  if (type == "interval") {
    return declaration["in_steps"].flag() ? R"("200 steps" or "5 epochs")" : R"("200 steps", "5 epochs" or "10 min")";
  }
  if (type == "node") return "the name of a " + declaration["ability"].text() + " node";
  if (type == "plugin") return "a table whose `type` names a " + declaration["ability"].text();
  if (type == "map") return "a table, each value " + expectation(as_type(declaration, item_type(declaration)));
  if (type == "path" && declaration.contains("prefix")) {
    return formatted("a path, or {}NAME", join(prefixes_of(declaration), "NAME or "));
  }
  if (type == "arguments") return "a table";
  return type == "text" ? type : "a " + type;
}

// One value being bound: as it was written, and as it is once a variable has been followed.
struct Binder::Site {
  const Value& declaration;
  Setting& written;
  Setting& value;
  const std::string& name;
  const std::string& help;

  [[noreturn]] void reject(const std::string& hint = "") const {
    const std::string source =
        &value == &written ? "" : formatted(" (from ${{{}}}, set at {})", value.key, value.origin.text());
    refuse(written.origin, formatted("{} is {}{}", name, value.is_list() ? to_toml(value) : value.described(), source),
           hint + "expected " + expectation(declaration));
  }
};

const Plugin& Binder::load(Setting& name, const std::string& what) {
  if (!variables_.follow(name).is_text()) {
    refuse(name.origin, what + " is " + name.described(), "expected a name in quotes");
  }
  const std::string text = variables_.text(name);
  try {
    return catalog_.load(text);
  } catch (const Error& error) {
    throw Refusal(formatted("{}: {}", name.origin.text(), error.what()));
  }
}

void Binder::bind_key(const Value& declaration, Setting& table, const std::string& owner, const std::string& help,
                      Value& values) {
  const std::string& name = declaration["name"].text();
  const std::string path = formatted("{}.{}", owner, name);
  Setting* given = table.find(name);
  if (declaration.contains("only_for") && !holds(declaration["only_for"], values["type"])) {
    if (given == nullptr) return;
    refuse(given->origin, formatted("{} means nothing for the type {}", path, to_json(values["type"])),
           "remove it, or choose one of: " + join(declaration["only_for"].texts()));
  }
  if (given != nullptr) {
    values.entry(name) = bind(declaration, *given, path, help);
  } else if (declaration["required"].flag()) {
    refuse(table.origin, formatted("{} needs `{}`", owner, name),
           formatted("expected {}: {}", expectation(declaration), declaration["doc"].text()));
  } else if (!declaration["default"].is_null() || declaration["type"].text() == "table") {
    const Value fallback = default_of(declaration, catalog_);
    Setting setting =
        Setting::of(fallback.is_null() ? Value::table() : fallback, {table.origin.source, table.origin.line, {}});
    values.entry(name) = bind(declaration, setting, path, help);
  }
}

Value Binder::bind_table(const Value& declarations, Setting& table, const std::string& owner, const std::string& help) {
  std::vector<std::string> names;
  for (const Value& declaration : declarations.items()) names.push_back(declaration["name"].text());
  Faults faults;
  for (const Setting& item : table.items) {
    if (std::ranges::count(names, item.key) > 0) continue;
    faults.attempt([&] {
      refuse(item.origin, formatted("{} has no parameter \"{}\"", owner, item.key),
             did_you_mean(item.key, names) + help);
    });
  }
  Value values = Value::table();
  for (const Value& declaration : declarations.items()) {
    if (faults.any() && (declaration.contains("only_for") || table.find(declaration["name"].text()) == nullptr)) {
      continue;
    }
    faults.attempt([&] { bind_key(declaration, table, owner, help, values); });
  }
  faults.raise();
  return values;
}

Value Binder::bind(const Value& declaration, Setting& setting, const std::string& name, const std::string& help) {
  const std::string& type = declaration["type"].text();
  if (setting.typed && setting.kind == Setting::Kind::scalar) {
    const Value& wanted = type == "list" ? declaration["item"] : declaration["type"];
    if (holds(Value::list({"text", "path", "node"}), wanted)) setting.scalar = *setting.typed;
  }
  const Site site{declaration, setting, variables_.follow(setting), name, help};
  if (type == "table" || type == "plugin") return bind_nested(site, type);
  if (type == "arguments") {
    if (!site.value.is_table()) site.reject();
    return bind_as_written(setting);
  }
  if (type == "range") return bind_numbers(site, 2);
  if (type == "color") return bind_numbers(site, 3);
  if (type == "list" || type == "map") {
    if (site.value.is_table() != (type == "map")) site.reject();
    return bind_items(site, as_type(declaration, item_type(declaration)));
  }
  Value value = bind_scalar(site, type);
  if (value.is_null() || (value.is_number() && !within_bounds(declaration, value.real()))) site.reject();
  if (declaration.contains("choices") && !holds(declaration["choices"], value)) {
    site.reject(type == "text" ? did_you_mean_value(value.text(), declaration["choices"].texts()) : "");
  }
  return value;
}

Value Binder::bind_as_written(Setting& setting) {
  Setting& value = variables_.follow(setting);
  if (value.kind == Setting::Kind::scalar) return value.is_text() ? Value(variables_.text(setting)) : value.scalar;
  Value result = value.is_table() ? Value::table() : Value::list();
  for (Setting& item : value.items) {
    if (value.is_table()) {
      result.entry(item.key) = bind_as_written(item);
    } else {
      result.append(bind_as_written(item));
    }
  }
  return result;
}

// Null if the value does not fit the type.
Value Binder::bind_scalar(const Site& site, const std::string& type) {
  const Value& scalar = site.value.scalar;
  const bool whole =
      scalar.is_number() && std::abs(scalar.real()) < 0x1p53 && scalar.real() == std::floor(scalar.real());
  if (type == "boolean") return scalar.type() == Value::Type::boolean ? scalar : Value();
  if (type == "number") return scalar.is_number() ? Value(scalar.real()) : Value();
  if (type == "integer") {
    if (scalar.type() == Value::Type::integer) return scalar;
    return whole ? Value(std::int64_t(scalar.real())) : Value();  // such as 1e5
  }
  if (!site.value.is_text()) {
    return type == "bytes" && whole && scalar.real() >= 0 ? Value(std::int64_t(scalar.real())) : Value();
  }
  if (type == "path") {
    const std::string written = variables_.peek(site.written);
    const auto is_prefix = [&](const std::string& prefix) {
      return written.starts_with(prefix) && !storage::is_remote(written);
    };
    const bool is_name = written.empty() ? site.declaration["may_be_empty"].flag()
                                         : std::ranges::any_of(prefixes_of(site.declaration), is_prefix);
    return is_name ? written : variables_.path(site.written);
  }
  const std::string text = variables_.text(site.written);
  if (type == "bytes") {
    const std::optional<std::int64_t> bytes = parse_bytes(text);
    return bytes ? Value(*bytes) : Value();
  }
  if (type == "interval") {
    const Value interval = parse_interval(text);
    const bool too_small = !interval.is_null() && !within_bounds(site.declaration, interval["count"].real());
    return too_small || (site.declaration["in_steps"].flag() && interval["unit"] == Value("seconds")) ? Value()
                                                                                                      : interval;
  }
  if (type == "text" || type == "node") return text;
  throw Refusal(
      formatted("{}: the plugin gives {} the unknown type \"{}\"", site.written.origin.text(), site.name, type));
}

// A range or a colour. One number stands for all the levels of a colour, but a lone number in place of a range is
// refused, since other tools read it as a spread.
Value Binder::bind_numbers(const Site& site, std::size_t count) {
  std::vector<double> numbers;
  for (Setting& item : site.value.is_list() ? std::span(site.value.items) : std::span(&site.value, 1)) {
    const Value& number = variables_.follow(item).scalar;
    if (!number.is_number() || !within_bounds(site.declaration, number.real())) site.reject();
    numbers.push_back(number.real());
  }
  if (count == 3 && !site.value.is_list()) numbers.resize(3, numbers[0]);
  if (numbers.size() != count) site.reject();
  if (count == 2 && numbers[0] > numbers[1]) site.reject("the lower number comes first; ");
  return Value::list(numbers);
}

// A lone value stands for a list of one.
Value Binder::bind_items(const Site& site, const Value& item_declaration) {
  if (site.value.kind == Setting::Kind::scalar) {
    return Value::list({bind(item_declaration, site.written, site.name, site.help)});
  }
  Value result = site.value.is_table() ? Value::table() : Value::list();
  for (Setting& item : site.value.items) {
    Value bound = bind(item_declaration, item, "an item of " + site.name, site.help);
    if (site.value.is_table()) {
      result.entry(item.key) = std::move(bound);
    } else {
      result.append(std::move(bound));
    }
  }
  return result;
}

Value Binder::bind_nested(const Site& site, const std::string& type) {
  const Value& declarations = site.declaration["parameters"];
  const bool has_type = type == "plugin" || std::ranges::any_of(declarations.items(), [](const Value& declaration) {
                          return declaration["name"].text() == "type";
                        });
  // `optimizer = "sgd"` is short for `optimizer = { type = "sgd" }`.
  Setting spelt_out = Setting::of(Value::table({{"type", site.value.scalar}}), site.written.origin);
  if (!site.value.is_table() && !(has_type && site.value.is_text())) site.reject();
  Setting& table = site.value.is_table() ? site.value : spelt_out;
  if (type == "table") return bind_table(declarations, table, site.name, site.help);

  Setting fallback = Setting::of(default_of(site.declaration, catalog_), table.origin);
  Setting& name = table.find("type") != nullptr ? *table.find("type") : fallback;
  if (name.kind == Setting::Kind::scalar && name.scalar.is_null()) site.reject();
  const Plugin& plugin = load(name, site.name + ".type");
  const std::string& ability = site.declaration["ability"].text();
  if (!plugin.has(ability)) {
    refuse(name.origin, formatted("{} is \"{}\", which is not a {}", site.name, plugin.name(), ability),
           "`flowrun stages` lists the plugins by kind");
  }
  Value all = Value::list({Value::table({{"name", "type"}, {"type", "text"}, {"default", plugin.name()}})});
  for (const Value& declaration : plugin.schema()["parameters"].items()) all.append(declaration);
  return bind_table(all, table, site.name, formatted("`flowrun stages {}` lists them all", plugin.name()));
}

Value bind_parameters(const Plugin& plugin, Setting table, Catalog& catalog, const std::string& help) {
  Setting no_variables;
  Variables variables(no_variables);
  return Binder(variables, catalog).bind_table(plugin.schema()["parameters"], table, plugin.name(), help);
}

}  // namespace flowrun::runtime
