#include "plugins/read/labelme/file.hpp"

#include <openssl/evp.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <memory>

#include "formats/encoding.hpp"
#include "formats/fields.hpp"
#include "formats/formatted.hpp"
#include "formats/json_parser.hpp"
#include "formats/text.hpp"
#include "plugins/read/objects.hpp"

namespace flowrun::read {
namespace {

// The file's members are at depth 1, the shapes at 2, and their members at 3.
class LabelmeParser final : public JsonParser {
 public:
  explicit LabelmeParser(std::string contents) : JsonParser(to_utf8(std::move(contents))) {}

  void read() {
    try {
      parse();
    } catch (const Refusal&) {
      throw;
    } catch (const Error& error) {
      throw Unreadable(formatted("line {} is not valid JSON at column {}: {}", line(), column(), error.what()));
    }
  }

  LabelmeFile result;
  bool has_shapes = false;
  std::string_view image_data;

 private:
  void on_key(std::string_view key) override { key_ = key; }

  void on_value(Kind kind, std::string_view text, int depth) override {
    if (depth == 1) return take_member(kind, text);
    if (!is_in_shapes_) return;
    if (depth == 2) {
      if (kind != Kind::table) throw Error("a shape has no keys");
      result.shapes.push_back({.line = line()});
    } else if (depth == 3) {
      take_shape_member(text, result.shapes.back());
    } else if (is_in_points_ && kind != Kind::list) {
      result.shapes.back().points.push_back(kind == Kind::table ? NAN : coordinate_from(text));
    }
  }

  void on_end(int depth) override { is_in_shapes_ = is_in_shapes_ && depth > 1; }

  void take_member(Kind kind, std::string_view text) {
    const auto length = [&] { return int(std::clamp(parse_number(trim(text)).value_or(0), 0.0, 1e9)); };
    is_in_shapes_ = key_ == "shapes" && kind == Kind::list;
    has_shapes = has_shapes || is_in_shapes_;
    if (key_ == "imagePath") result.image_path = trim(text);
    if (key_ == "imageData" && kind == Kind::text) image_data = text;
    if (key_ == "imageWidth") result.size.width = length();
    if (key_ == "imageHeight") result.size.height = length();
  }

  void take_shape_member(std::string_view text, LabelmeFile::Shape& shape) {
    is_in_points_ = key_ == "points";
    text = trim(text);
    if (key_ == "label") shape.label = text;
    if (key_ == "shape_type" && !text.empty()) shape.type = lower(text);
    if (key_ == "group_id") shape.group = text.ends_with(".0") ? text.substr(0, text.size() - 2) : text;
    if (key_ == "mask") shape.mask = text;
    if (key_ == "difficult") shape.is_difficult = lower(text) == "true" || text == "1";
  }

  std::string_view key_;
  bool is_in_shapes_ = false;
  bool is_in_points_ = false;
};

}  // namespace

std::string LabelmeFile::extract(std::string contents) {
  LabelmeParser parser(std::move(contents));
  parser.read();
  if (!parser.has_shapes) return {};
  const LabelmeFile& file = parser.result;
  FieldWriter fields;
  fields.text(file.image_path).number(parser.image_data.empty() ? 0 : 1);
  fields.number(std::uint64_t(file.size.width)).number(std::uint64_t(file.size.height));
  for (const Shape& shape : file.shapes) {
    fields.number(std::uint64_t(shape.line)).text(shape.label).text(shape.type).text(shape.group).text(shape.mask);
    fields.number(shape.is_difficult ? 1 : 0).number(shape.points.size());
    for (const double number : shape.points) fields.number(std::bit_cast<std::uint64_t>(number));
  }
  return std::move(fields.bytes);
}

LabelmeFile LabelmeFile::from_extract(std::string_view extract) {
  FieldReader fields(extract);
  const auto text = [&] { return std::string(fields.text()); };
  LabelmeFile file{text(), fields.number() != 0, {int(fields.number()), int(fields.number())}};
  while (!fields.done()) {
    Shape shape{std::int64_t(fields.number()), text(), text(), text(), text(), fields.number() != 0};
    shape.points.resize(fields.number());
    for (double& number : shape.points) number = std::bit_cast<double>(fields.number());
    file.shapes.push_back(std::move(shape));
  }
  return file;
}

std::string LabelmeFile::image_in(std::string contents) {
  LabelmeParser parser(std::move(contents));
  parser.read();
  return from_base64(parser.image_data, "its `imageData`");
}

std::string from_base64(std::string_view text, const char* what) {
  if (text.starts_with("data:")) text.remove_prefix(text.find(',') + 1);
  const std::unique_ptr<EVP_ENCODE_CTX, void (*)(EVP_ENCODE_CTX*)> state(EVP_ENCODE_CTX_new(), EVP_ENCODE_CTX_free);
  if (!state) throw std::bad_alloc();
  EVP_DecodeInit(state.get());
  std::string bytes(text.size() + 3, '\0');
  auto* target = reinterpret_cast<unsigned char*>(bytes.data());
  int most = 0;
  int rest = 0;
  if (text.size() > std::size_t{std::numeric_limits<int>::max()} ||
      EVP_DecodeUpdate(state.get(), target, &most, reinterpret_cast<const unsigned char*>(text.data()),
                       int(text.size())) < 0 ||
      EVP_DecodeFinal(state.get(), target + most, &rest) < 0) {
    throw Unreadable(formatted("{} is not valid base64", what));
  }
  bytes.resize(std::size_t(most) + std::size_t(rest));
  return bytes;
}

}  // namespace flowrun::read
