// Writes an ONNX model of opset 17. The first axis of its inputs and outputs is the batch, of any size.
#pragma once

#include <flowrun/tensor.hpp>
#include <flowrun/value.hpp>
#include <set>
#include <string>
#include <variant>
#include <vector>

namespace flowrun {

// A value in the graph is known by its name, which the method that makes it returns. Tensors are float32 or int64.
class OnnxGraph {
 public:
  using Names = std::vector<std::string>;
  using Integers = std::vector<std::int64_t>;
  using Attributes = std::vector<std::pair<std::string, std::variant<std::int64_t, float, Integers>>>;

  // The codes of the types, for the attribute of a Cast.
  static constexpr std::int64_t float32 = 1;
  static constexpr std::int64_t int64 = 7;

  // Both ignore the first size of the `shape`.
  std::string input(const std::string& name, const Shape& shape);
  void output(const std::string& name, const std::string& value, const Shape& shape, std::int64_t type = float32);

  // A `name` that has been given before stands for the same tensor.
  std::string constant(const Tensor& tensor, std::string name = "");
  std::string floats(std::vector<float> values, const Shape& shape);
  std::string scalar(float value) { return floats({value}, {}); }
  std::string integers(Integers values);

  std::string add(const std::string& operation, const Names& inputs, const Attributes& attributes = {}) {
    return add_with_outputs(1, operation, inputs, attributes)[0];
  }
  Names add_with_outputs(std::size_t count, const std::string& operation, const Names& inputs,
                         const Attributes& attributes = {});

  std::string slice(const std::string& value, std::int64_t axis, std::int64_t first, std::int64_t end) {
    return add("Slice", {value, integers({first}), integers({end}), integers({axis})});
  }

  // A size of 0 keeps that of the `value`, and one of -1 takes what is left.
  std::string reshape(const std::string& value, const Integers& sizes) {
    return add("Reshape", {value, integers(sizes)});
  }

  // The contents of a file.
  std::string model() const;

 private:
  std::string new_name(const std::string& stem) { return stem + "_" + std::to_string(++named_); }
  void add_node(const std::string& operation, const Names& inputs, const Names& outputs, const Attributes& attributes);

  std::string fields_;
  std::set<std::string> constants_;
  std::int64_t named_ = 0;
};

// Appending these bytes to any ONNX file adds a table of texts to its metadata.
std::string onnx_metadata(const Value& texts);

}  // namespace flowrun
