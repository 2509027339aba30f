#include "runtime/plugin/python/requests.hpp"

#include <algorithm>
#include <flowrun/parameter.hpp>
#include <flowrun/setup.hpp>
#include <limits>

#include "formats/files.hpp"
#include "formats/formatted.hpp"
#include "runtime/base/status.hpp"
#include "runtime/sample/edits.hpp"

namespace flowrun::runtime {
namespace {

int int_of(const Value& number) {
  int result = 0;
  detail::assign(result, number);
  return result;
}

Size size_of(const Value& pair) { return {int_of(pair.items().at(0)), int_of(pair.items().at(1))}; }

Color color_of(const Value& levels) {
  Color color;
  for (std::size_t i = 0; i < 3; ++i) color.rgb[i] = float(levels.items().at(i).real());
  return color;
}

Affine affine_of(const Value& numbers) {
  const auto at = [&](std::size_t i) { return numbers.items().at(i).real(); };
  return {at(0), at(1), at(2), at(3), at(4), at(5)};
}

Value description_of(const Field& field) {
  return Value::table({{"name", field.name},
                       {"meaning", name_of(field.meaning)},
                       {"dtype", field.dtype.name()},
                       {"shape", Value::list(field.shape)}});
}

void add_field(Sample& sample, const Value& request) {
  Shape shape;
  for (const Value& size : request["shape"].items()) shape.append(size.integer());
  const DType dtype{std::uint8_t(request["code"].integer()), std::uint8_t(request["bits"].integer())};
  const std::string& name = request["name"].text();
  Record& record = Record::from(sample.handle());
  const StoredField* old = record.find(name);
  const Size before = old != nullptr && old->is_picture() ? old->size() : Size{};
  StoredField& field = record.add(name, Meaning(request["meaning"].integer()), dtype, shape);
  if (before == Size{} || !field.is_picture() || field.size() == before) return;
  // An image of another size counts as resized, where boxes are measured in the original's pixels.
  if (field.original_size == Size{}) field.original_size = before;
  field.to_original =
      Affine::scale(double(before.width) / field.size().width, double(before.height) / field.size().height)
          .then(field.to_original);
}

// False for any other request.
bool edit_plan(Sample& sample, const std::string& name, const Value& request) {
  if (name == "warp") {
    const Size size = request["size"].is_null() ? sample.size() : size_of(request["size"]);
    const auto fill = request["fill"].is_null() ? std::nullopt : std::optional(color_of(request["fill"]));
    sample.warp(affine_of(request["map"]), size, fill, Filter(request["filter"].integer()));
  } else if (name == "warp_only") {
    sample.warp_only(request["name"].text(), affine_of(request["map"]), size_of(request["size"]));
  } else if (name == "recolor") {
    ColorOp op{{int_of(request["kind"]), {}}};
    const std::vector<Value>& values = request["values"].items();
    for (std::size_t i = 0; i < std::min(values.size(), std::size(op.values)); ++i) {
      op.values[i] = float(values[i].real());
    }
    sample.recolor(op);
  } else if (name == "map_levels") {
    LevelTable table;
    for (std::size_t i = 0; i < table.levels.size(); ++i) {
      table.levels[i] = std::uint8_t(request["levels"].items().at(i).integer());
    }
    sample.recolor(table);
  } else if (name == "cover") {
    sample.cover(int_of(request["x"]), int_of(request["y"]), size_of(request["size"]), color_of(request["color"]));
  } else if (name == "normalize") {
    sample.normalize(color_of(request["mean"]), color_of(request["deviation"]));
  } else {
    return false;
  }
  return true;
}

}  // namespace

Value Requests::serve(const Value& request, const Channel& channel) {
  Value result;
  const flowrun_status status = guard([&] {
    take_arrays(request, channel);
    result = answer(request, channel);
  });
  if (status != FLOWRUN_OK) result = std::exchange(last_failure, {});
  return Value::table({{"status", status}, {"result", result}, {"outdated", take_outdated()}});
}

Value Requests::answer(const Value& request, const Channel& channel) {
  if (request.contains("sample")) return answer_about(sample_at(request["sample"]), request, channel);
  if (request["request"] == Value("read_file")) {
    const std::string bytes = read_file(request["path"].text(), std::numeric_limits<std::uint64_t>::max());
    channel.write(std::as_bytes(std::span(bytes)));
    return bytes.size();
  }
  Node(node_).report({request["kind"].text(), Action(request["action"].integer()), request["file"].text(),
                      request["line"].integer(), request["message"].text()});
  return {};
}

Value Requests::answer_about(Sample sample, const Value& request, const Channel& channel) {
  const std::string& name = request["request"].text();
  if (name == "key") return sample.key();
  if (name == "file") return sample.file();
  if (name == "attributes") return sample.attributes();
  if (name == "batch_key") return sample.batch_random().key();
  if (name == "default_fill") return Value::list(sample.default_fill().rgb);
  if (name == "size") return Value::list({sample.width(), sample.height()});
  if (name == "fields") {
    Value fields = Value::list();
    for (const Field& field : sample.fields()) fields.append(description_of(field));
    return fields;
  }
  if (name == "copy") {
    samples_.push_back(copies_.emplace_back(sample.copy()));
    return samples_.size() - 1;
  }
  if (name == "read" || name == "edit") {
    const Field field = sample.read(request["name"].text());
    channel.write(field.bytes());
    if (name == "edit") note_edited(request["sample"], field.name);
    return description_of(field);
  }

  if (name == "add") {
    add_field(sample, request);
    note_edited(request["sample"], request["name"].text());
  } else if (name == "identify") {
    sample.identify(request["key"].text(), request["file"].text());
  } else if (name == "set_attribute") {
    sample.set_attribute(request["name"].text(), request["value"]);
  } else if (name == "remove") {
    sample.remove(request["name"].text());
  } else if (name == "rename") {
    sample.rename(request["name"].text(), request["new_name"].text());
  } else if (name == "keep_boxes") {
    std::vector<std::uint8_t> flags;
    for (const Value& flag : request["flags"].items()) flags.push_back(flag.flag() ? 1 : 0);
    keep_boxes(Record::from(sample.handle()), flags);
  } else if (name == "paste") {
    const Sample& other = sample_at(request["other"]);
    const auto [x, y] = size_of(request["corner"]);
    request["only"].is_null() ? sample.paste(other, x, y, request["opacity"].real())
                              : sample.paste_only(request["only"].text(), other, x, y, request["opacity"].real());
  } else if (!edit_plan(sample, name, request)) {
    throw Error(formatted("the Python package has asked for \"{}\", so it is of another version", name));
  }
  return {};
}

void Requests::note_edited(const Value& number, const std::string& name) {
  const auto sample = std::size_t(number.integer());
  std::erase_if(edited_, [&](const Edited& field) { return field.sample == sample && field.name == name; });
  edited_.push_back({sample, name, Record::from(sample_at(number).handle()).at(name).buffer});
}

void Requests::take_arrays(const Value& message, const Channel& channel) {
  std::int64_t offset = 0;
  for (const Value& array : message["arrays"].items()) {
    const Value& number = array.items().at(0);
    const std::string& name = array.items().at(1).text();
    const std::span<std::byte> bytes = sample_at(number).edit(name).bytes();
    channel.read(bytes, offset);
    offset += std::ssize(bytes);
    note_edited(number, name);
  }
}

Value Requests::take_outdated() {
  Value outdated = Value::list();
  std::erase_if(edited_, [&](const Edited& edited) {
    const StoredField* field = Record::from(samples_[edited.sample].handle()).find(edited.name);
    if (field != nullptr && field->buffer && field->buffer == edited.buffer.lock()) return false;
    outdated.append(Value::list({edited.sample, edited.name}));
    return true;
  });
  return outdated;
}

}  // namespace flowrun::runtime
