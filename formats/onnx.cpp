// The fields' numbers are those of onnx.proto.
#include "formats/onnx.hpp"

#include "formats/formatted.hpp"
#include "formats/protobuf.hpp"

namespace flowrun {
namespace {

using protobuf::integer;
using protobuf::nested;

std::string value_info(const std::string& name, const Shape& shape, std::int64_t type) {
  std::string sizes = nested(1, nested(2, "batch"));
  for (std::size_t axis = 1; axis < shape.rank(); ++axis) sizes += nested(1, integer(1, shape[axis]));
  return nested(1, name) + nested(2, nested(1, integer(1, type) + nested(2, sizes)));
}

// Field 20 has the type.
std::string attribute_value(std::int64_t number) { return integer(3, number) + integer(20, 2); }
std::string attribute_value(float number) { return protobuf::real(2, number) + integer(20, 1); }

std::string attribute_value(const OnnxGraph::Integers& numbers) {
  std::string fields;
  for (const std::int64_t number : numbers) fields += integer(8, number);
  return fields + integer(20, 7);
}

}  // namespace

std::string OnnxGraph::input(const std::string& name, const Shape& shape) {
  fields_ += nested(11, value_info(name, shape, float32));
  return name;
}

void OnnxGraph::output(const std::string& name, const std::string& value, const Shape& shape, std::int64_t type) {
  add_node("Identity", {value}, {name}, {});
  fields_ += nested(12, value_info(name, shape, type));
}

std::string OnnxGraph::constant(const Tensor& tensor, std::string name) {
  const bool is_float = tensor.dtype == DType::of<float>();
  if (!is_float && tensor.dtype != DType::of<std::int64_t>()) {
    throw Error(formatted("a constant is of {}, and not of float32 or int64", tensor.dtype.name()));
  }
  if (name.empty()) name = new_name("constant");
  if (!constants_.insert(name).second) return name;
  std::string fields = nested(8, name) + integer(2, is_float ? float32 : int64);
  for (const std::int64_t size : tensor.shape) fields += integer(1, size);
  fields_ += nested(5, fields + nested(9, characters(tensor.bytes())));
  return name;
}

std::string OnnxGraph::floats(std::vector<float> values, const Shape& shape) {
  return constant({values.data(), DType::of<float>(), shape});
}

std::string OnnxGraph::integers(Integers values) { return constant(Tensor::over(std::span(values))); }

OnnxGraph::Names OnnxGraph::add_with_outputs(std::size_t count, const std::string& operation, const Names& inputs,
                                             const Attributes& attributes) {
  Names outputs(count);
  for (std::string& name : outputs) name = new_name(operation);
  add_node(operation, inputs, outputs, attributes);
  return outputs;
}

void OnnxGraph::add_node(const std::string& operation, const Names& inputs, const Names& outputs,
                         const Attributes& attributes) {
  std::string node = nested(3, outputs.at(0)) + nested(4, operation);
  for (const std::string& name : inputs) node += nested(1, name);
  for (const std::string& name : outputs) node += nested(2, name);
  for (const auto& [name, value] : attributes) {
    node += nested(5, nested(1, name) + std::visit([](const auto& held) { return attribute_value(held); }, value));
  }
  fields_ += nested(1, node);
}

std::string OnnxGraph::model() const {
  constexpr std::int64_t ir_version = 8;
  constexpr std::int64_t opset = 17;
  if (fields_.size() > INT32_MAX) throw Error("it is larger than the 2 GiB that an ONNX file can hold");
  return integer(1, ir_version) + nested(2, "flowrun") + nested(8, nested(1, "") + integer(2, opset)) +
         nested(7, nested(2, "model") + fields_);
}

std::string onnx_metadata(const Value& texts) {
  std::string fields;
  for (const std::string& key : texts.keys()) fields += nested(14, nested(1, key) + nested(2, texts[key].text()));
  return fields;
}

}  // namespace flowrun
