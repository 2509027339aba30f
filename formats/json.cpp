#include "formats/json.hpp"

#include <format>
#include <nlohmann/json.hpp>

#include "formats/files.hpp"
#include "formats/limits.hpp"

namespace flowrun {
namespace {

using Json = nlohmann::ordered_json;

Json convert(const Value& value) {
  switch (value.type()) {
    case Value::Type::null:
      return nullptr;
    case Value::Type::boolean:
      return value.flag();
    case Value::Type::integer:
      return value.integer();
    case Value::Type::real:
      return value.real();
    case Value::Type::text:
      return value.text();
    case Value::Type::list: {
      Json list = Json::array();
      for (const Value& item : value.items()) list.push_back(convert(item));
      return list;
    }
    case Value::Type::table:
      break;
  }
  Json table = Json::object();
  for (std::size_t i = 0; i < value.size(); ++i) table[value.keys()[i]] = convert(value.items()[i]);
  return table;
}

Value convert(const Json& json) {
  if (json.is_null()) return {};
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_integer()) return json.get<std::int64_t>();
  if (json.is_number()) return json.get<double>();
  if (json.is_string()) return json.get<std::string>();
  Value result = json.is_array() ? Value::list() : Value::table();
  for (auto item = json.begin(); item != json.end(); ++item) {
    if (json.is_array()) {
      result.append(convert(*item));
    } else {
      result.entry(item.key()) = convert(*item);
    }
  }
  return result;
}

}  // namespace

std::string to_json(const Value& value, int indent) {
  return convert(value).dump(indent, ' ', false, Json::error_handler_t::replace);
}

Value from_json(std::string_view text) {
  const auto limit_depth = [limit = nesting_limit()](int depth, Json::parse_event_t, Json&) {
    if (depth > limit) throw Error("the JSON is " + too_deep());
    return true;
  };
  try {
    return convert(Json::parse(text, limit_depth));
  } catch (const Json::exception& error) {
    throw Error(std::format("it is not valid JSON: {}", error.what()));
  }
}

Value read_versioned_json(const std::filesystem::path& path, int newest) {
  const std::string text = read_file(path);
  Value table;
  try {
    table = from_json(text);
    if (table["format"].integer() <= newest) return table;
  } catch (const Error& error) {
    throw Refusal(std::format("{} is damaged: {}", path.string(), error.what()));
  }
  throw Refusal(std::format("{} has format {}, and this flowrun reads up to {}\n  upgrade flowrun", path.string(),
                            table["format"].integer(), newest));
}

}  // namespace flowrun
