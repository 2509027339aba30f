#include "formats/exact_json.hpp"

#include <rapidjson/document.h>
#include <rapidjson/error/en.h>
#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

namespace flowrun {
namespace {

using ExactWriter = rapidjson::Writer<rapidjson::StringBuffer, rapidjson::UTF8<>, rapidjson::UTF8<>,
                                      rapidjson::CrtAllocator, rapidjson::kWriteNanAndInfFlag>;

bool write_exactly(const Value& value, ExactWriter& writer) {
  switch (value.type()) {
    case Value::Type::null:
      return writer.Null();
    case Value::Type::boolean:
      return writer.Bool(value.flag());
    case Value::Type::integer:
      return writer.Int64(value.integer());
    case Value::Type::real:
      return writer.Double(value.real());
    case Value::Type::text:
      return writer.String(value.text().data(), rapidjson::SizeType(value.text().size()));
    case Value::Type::list:
      writer.StartArray();
      for (const Value& item : value.items()) write_exactly(item, writer);
      return writer.EndArray();
    case Value::Type::table:
      break;
  }
  writer.StartObject();
  for (std::size_t i = 0; i < value.size(); ++i) {
    writer.Key(value.keys()[i].c_str());
    write_exactly(value.items()[i], writer);
  }
  return writer.EndObject();
}

Value exact_value(const rapidjson::Value& json) {
  if (json.IsBool()) return json.GetBool();
  if (json.IsInt64()) return json.GetInt64();
  if (json.IsUint64()) return json.GetUint64();
  if (json.IsNumber()) return json.GetDouble();
  if (json.IsString()) return std::string(json.GetString(), json.GetStringLength());
  Value result;
  if (json.IsArray()) {
    result = Value::list();
    for (const rapidjson::Value& item : json.GetArray()) result.append(exact_value(item));
  } else if (json.IsObject()) {
    result = Value::table();
    for (const auto& member : json.GetObject()) result.entry(member.name.GetString()) = exact_value(member.value);
  }
  return result;
}

}  // namespace

std::string to_exact_json(const Value& value) {
  rapidjson::StringBuffer text;
  ExactWriter writer(text);
  write_exactly(value, writer);
  return {text.GetString(), text.GetSize()};
}

Value from_exact_json(std::string text) {
  rapidjson::Document json;
  json.ParseInsitu<rapidjson::kParseNanAndInfFlag | rapidjson::kParseFullPrecisionFlag>(text.data());
  if (json.HasParseError()) {
    throw Error(std::string("a message from Python is damaged: ") + rapidjson::GetParseError_En(json.GetParseError()));
  }
  return exact_value(json);
}

}  // namespace flowrun
