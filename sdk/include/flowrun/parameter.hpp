// The C++ types that a parameter may have: how each is named in a schema, shown as a default, and read.
#pragma once

#include <concepts>
#include <filesystem>
#include <flowrun/color.hpp>
#include <flowrun/interval.hpp>
#include <flowrun/random.hpp>
#include <flowrun/value.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace flowrun {

// Written "2 GiB" in a graph.
struct Bytes {
  std::int64_t count = 0;
};

// Tables with keys of the user's choice, in the order in which they were written.
using TextMap = std::vector<std::pair<std::string, std::string>>;
using NumberMap = std::vector<std::pair<std::string, double>>;

// A table whose keys and values are both the user's choice, for a stage to pass on to a library.
struct Arguments {
  Value table = Value::table();
};

namespace detail {

// `declare` gives the type and the default, as a user would write it. `assign` reads what the host has checked.
inline Value declared(const char* type, Value fallback) {
  return Value::table({{"type", type}, {"default", std::move(fallback)}});
}

inline Value declare(bool value) { return declared("boolean", value); }
inline void assign(bool& target, const Value& value) { target = value.flag(); }

template <std::integral T>
Value declare(T value) {
  return declared("integer", value);
}
template <std::integral T>
void assign(T& target, const Value& value) {
  if (!std::in_range<T>(value.integer())) throw Refusal(std::to_string(value.integer()) + " is out of range");
  target = T(value.integer());
}

template <std::floating_point T>
Value declare(T value) {
  return declared("number", value);
}
template <std::floating_point T>
void assign(T& target, const Value& value) {
  target = T(value.real());
}

inline Value declare(const std::string& value) { return declared("text", value); }
inline void assign(std::string& target, const Value& value) { target = value.text(); }

inline Value declare(const std::filesystem::path& value) {
  return declared("path", value.empty() ? Value() : Value(value.string()));
}
inline void assign(std::filesystem::path& target, const Value& value) { target = value.text(); }

inline Value declare(const Range& value) { return declared("range", Value::list({value.low, value.high})); }
inline void assign(Range& target, const Value& value) { target = {value.items()[0].real(), value.items()[1].real()}; }

inline Value declare(const Color& value) {
  Value levels;
  for (const float level : value.rgb) levels.append(std::round(double(level) * 1e4) / 1e4);  // as it was typed
  return declared("color", levels);
}
inline void assign(Color& target, const Value& value) {
  for (std::size_t i = 0; i < 3; ++i) target.rgb[i] = float(value.items()[i].real());
}

inline Value declare(const Bytes& value) { return declared("bytes", value.count); }
inline void assign(Bytes& target, const Value& value) { target.count = value.integer(); }

inline Value declare(const Arguments& value) { return declared("arguments", value.table); }
inline void assign(Arguments& target, const Value& value) { target.table = value; }

inline Value declare(const Interval& value) {
  const bool minutes = value.unit == Interval::Unit::seconds && value.count > 0 && std::fmod(value.count, 60) == 0;
  std::string count = std::to_string(minutes ? value.count / 60 : value.count);
  count.erase(count.find_last_not_of('0') + 1);
  if (count.back() == '.') count.pop_back();
  if (value.unit == Interval::Unit::seconds) return declared("interval", count + (minutes ? " min" : " s"));
  return declared("interval",
                  count + (value.unit == Interval::Unit::steps ? " step" : " epoch") + (count == "1" ? "" : "s"));
}
inline void assign(Interval& target, const Value& value) {
  const std::string& unit = value["unit"].text();
  target.count = value["count"].real();
  target.unit = unit == "steps"    ? Interval::Unit::steps
                : unit == "epochs" ? Interval::Unit::epochs
                                   : Interval::Unit::seconds;
}

template <class T>
Value declare(const std::vector<std::pair<std::string, T>>& value) {
  Value result = declared("map", Value::table());
  for (const auto& [key, item] : value) result.entry("default").entry(key) = item;
  result.entry("item") = declare(T{})["type"];
  return result;
}
template <class T>
void assign(std::vector<std::pair<std::string, T>>& target, const Value& value) {
  target.clear();
  for (const std::string& key : value.keys()) assign(target.emplace_back(key, T{}).second, value[key]);
}

template <class T>
Value declare(const std::vector<T>& values) {
  Value result = declared("list", Value::list());
  for (const T& value : values) result.entry("default").append(declare(value)["default"]);
  result.entry("item") = declare(T{})["type"];
  return result;
}
template <class T>
void assign(std::vector<T>& target, const Value& value) {
  target.assign(value.size(), T{});
  for (std::size_t i = 0; i < value.size(); ++i) assign(target[i], value.items()[i]);
}

template <class T>
Value declare(const std::optional<T>& value) {
  Value result = declare(value.value_or(T{}));
  if (!value) result.erase("default");
  return result;
}
template <class T>
void assign(std::optional<T>& target, const Value& value) {
  assign(target.emplace(), value);
}

}  // namespace detail
}  // namespace flowrun
