// The arguments' places are those of ATen's native_functions.yaml.
#include "plugins/train/onnx/operations.hpp"

#include <map>

#include "plugins/models/ssd/detect_onnx.hpp"

namespace flowrun::train {
namespace {

class OperationWriter {
 public:
  using Integers = OnnxGraph::Integers;
  using Names = OnnxGraph::Names;

  OperationWriter(OnnxGraph& graph, const OnnxCall& call) : graph_(graph), call_(call) {}

  Names write() {
    for (const at::Tensor& output : call_.outputs) require(output.scalar_type() == at::kFloat);
    if (call_.name != "aten::split_with_sizes") return {write_one()};
    return graph_.add_with_outputs(call_.outputs.size(), "Split",
                                   {value(0), graph_.integers(argument(1).toIntVector())}, {{"axis", axis(2)}});
  }

 private:
  std::string write_one() {
    static const std::map<std::string, const char*> arithmetic{
        {"aten::add", "Add"},  {"aten::add_", "Add"}, {"aten::sub", "Sub"},      {"aten::mul", "Mul"},
        {"aten::mul_", "Mul"}, {"aten::div", "Div"},  {"aten::clamp_min", "Max"}};
    const std::string& name = call_.name;
    if (arithmetic.contains(name)) return elementwise(arithmetic.at(name));
    if (name == "aten::cat") return concatenation();
    require(call_.varies(tensor(0)));
    if (name == "aten::to" || name == "aten::contiguous") return value(0);
    if (name == "aten::relu" || name == "aten::relu_") return graph_.add("Relu", {value(0)});
    if (name == "aten::softmax") return graph_.add("Softmax", {value(0)}, {{"axis", axis(1)}});
    if (name == "aten::reshape" || name == "aten::view" || name == "aten::flatten") return reshaping();
    if (name == "aten::permute") return permutation();
    if (name == "aten::conv2d") return convolution();
    if (name == "aten::linear") return linear();
    if (name == "aten::max_pool2d") return max_pooling();
    if (name == "aten::adaptive_avg_pool2d") return global_pooling();
    if (name == "aten::upsample_nearest2d") return doubling();
    if (name == "aten::linalg_vector_norm") return length();
    if (name == "aten::batch_norm" && !argument(5).toBool()) return batch_norm(7);
    if (name == "flowrun::batch_norm") {
      return argument(6).toBool() ? graph_.add("Relu", {batch_norm(5)}) : batch_norm(5);
    }
    require(name == models::detect_operation);
    return detection();
  }

  static void require(bool holds) {
    if (!holds) throw Error("this operation cannot be written");
  }

  const c10::IValue& argument(std::size_t place) const { return call_.arguments.at(place); }
  at::Tensor tensor(std::size_t place) const { return argument(place).toTensor(); }
  const at::Tensor& output() const { return call_.outputs.at(0); }

  std::string value(std::size_t place) {
    const c10::IValue& given = argument(place);
    return given.isTensor() ? call_.name_of(given.toTensor()) : graph_.scalar(given.toScalar().toFloat());
  }

  // Never the batch's.
  std::int64_t other_axis(std::int64_t number) const {
    const std::int64_t wrapped = c10::maybe_wrap_dim(number, output().dim());
    require(wrapped > 0);
    return wrapped;
  }

  std::int64_t axis(std::size_t place) const { return other_axis(argument(place).toInt()); }

  // One number stands for the height and the width.
  Integers pair(std::size_t place) const {
    const Integers given = argument(place).toIntVector();
    return {given.at(0), given.back()};
  }

  // The input, the weight, and the bias if there is one.
  Names with_weights() {
    require(!call_.varies(tensor(1)));
    Names inputs{value(0), value(1)};
    if (argument(2).isTensor() && tensor(2).defined()) inputs.push_back(value(2));
    return inputs;
  }

  std::string elementwise(const char* operation) {
    require(call_.arguments.size() == 2 || argument(2).toScalar().equal(1));
    for (const at::Tensor& operand : {tensor(0), argument(1).isTensor() ? tensor(1) : tensor(0)}) {
      const bool has_first_axis = operand.dim() == output().dim();
      require(call_.varies(operand) ? has_first_axis : !has_first_axis || operand.size(0) == 1);
    }
    return graph_.add(operation, {value(0), value(1)});
  }

  std::string concatenation() {
    Names inputs;
    for (const at::Tensor& part : argument(0).toTensorVector()) {
      require(call_.varies(part));
      inputs.push_back(call_.name_of(part));
    }
    return graph_.add("Concat", inputs, {{"axis", axis(1)}});
  }

  std::string reshaping() {
    require(output().size(0) == tensor(0).size(0));
    Integers sizes = output().sizes().vec();
    sizes[0] = 0;
    return graph_.reshape(value(0), sizes);
  }

  std::string permutation() {
    Integers order = argument(1).toIntVector();
    for (std::int64_t& number : std::span(order).subspan(1)) number = other_axis(number);
    order[0] = 0;
    return graph_.add("Transpose", {value(0)}, {{"perm", order}});
  }

  std::string convolution() {
    require(output().dim() == 4);
    const Integers padding = pair(4);
    return graph_.add("Conv", with_weights(),
                      {{"kernel_shape", tensor(1).sizes().slice(2).vec()},
                       {"strides", pair(3)},
                       {"pads", Integers{padding[0], padding[1], padding[0], padding[1]}},
                       {"dilations", pair(5)},
                       {"group", argument(6).toInt()}});
  }

  std::string linear() {
    require(output().dim() == 2);
    return graph_.add("Gemm", with_weights(), {{"transB", 1}});
  }

  // Runtimes read `ceil_mode` differently, so the last window gets the padding that it needs instead.
  std::string max_pooling() {
    require(output().dim() == 4 && pair(4) == Integers{1, 1});
    const Integers kernel = pair(1);
    const Integers strides = argument(2).toIntVector().empty() ? kernel : pair(2);
    Integers pads = pair(3);
    for (std::size_t i = 0; i < 2; ++i) {
      const std::int64_t reach = (output().sizes()[2 + i] - 1) * strides[i] + kernel[i];
      const std::int64_t after = std::max(pads[i], reach - pads[i] - tensor(0).sizes()[2 + i]);
      pads.push_back(after);
    }
    return graph_.add("MaxPool", {value(0)}, {{"kernel_shape", kernel}, {"strides", strides}, {"pads", pads}});
  }

  std::string global_pooling() {
    require(output().dim() == 4 && pair(1) == Integers{1, 1});
    return graph_.add("GlobalAveragePool", {value(0)});
  }

  // To twice a side, or to one less, LibTorch takes each pixel twice. So does ONNX by default, with a scale of 2.
  std::string doubling() {
    require(output().dim() == 4);
    std::string result = graph_.add("Resize", {value(0), "", graph_.floats({1, 1, 2, 2}, {4})});
    for (const std::int64_t along : {2, 3}) {
      const std::int64_t side = output().size(along);
      require((side + 1) / 2 == tensor(0).size(along));
      if (side % 2 == 1) result = graph_.slice(result, along, 0, side);
    }
    return result;
  }

  std::string length() {
    const Integers axes = argument(2).toIntVector();
    require(argument(1).toScalar().equal(2) && axes.size() == 1 && argument(3).toBool());
    return graph_.add("ReduceL2", {value(0)}, {{"axes", Integers{other_axis(axes[0])}}});
  }

  // flowrun's has the first five arguments of ATen's, and then the epsilon and whether a ReLU follows.
  std::string batch_norm(std::size_t epsilon) {
    return graph_.add("BatchNormalization", {value(0), value(1), value(2), value(3), value(4)},
                      {{"epsilon", float(argument(epsilon).toDouble())}});
  }

  std::string detection() {
    const auto whole = [&](std::size_t place) { return int(argument(place).toInt()); };
    const at::Tensor priors = tensor(2);
    return models::add_detect(graph_, {static_cast<const Box*>(priors.const_data_ptr()), std::size_t(priors.size(0))},
                              value(0), value(1), tensor(1).size(2) - 1, {whole(3), whole(4)},
                              {argument(5).toDouble(), whole(6), argument(7).toDouble(), whole(8)});
  }

  OnnxGraph& graph_;
  const OnnxCall& call_;
};

}  // namespace

OnnxGraph::Names add_operation(OnnxGraph& graph, const OnnxCall& call) { return OperationWriter(graph, call).write(); }

}  // namespace flowrun::train
