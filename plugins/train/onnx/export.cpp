#include "plugins/train/onnx/export.hpp"

#include <fcntl.h>

#include "formats/files.hpp"
#include "formats/formatted.hpp"
#include "plugins/train/onnx/recorder.hpp"
#include "plugins/train/parts.hpp"

namespace flowrun::train {
namespace {

std::string add_normalization(OnnxGraph& graph, const std::string& levels, const contract::Normalization& by) {
  const auto by_channel = [&](const std::array<double, 3>& rgb) {
    return graph.floats({float(rgb[0]), float(rgb[1]), float(rgb[2])}, {3, 1, 1});
  };
  return graph.add("Div", {graph.add("Sub", {levels, by_channel(by.mean)}), by_channel(by.std)});
}

// `value` is the model's output called `name`.
void add_outputs(OnnxGraph& graph, const std::string& name, const std::string& value, const Shape& shape,
                 const std::string& task) {
  if (name == "detections") {
    const auto column = [&](std::int64_t number) {
      return graph.reshape(graph.slice(value, 2, number, number + 1), {0, -1});
    };
    graph.output("boxes", graph.slice(value, 2, 0, 4), {shape[0], shape[1], 4});
    graph.output("scores", column(4), {shape[0], shape[1]});
    graph.output("labels", graph.add("Cast", {column(5)}, {{"to", OnnxGraph::int64}}), {shape[0], shape[1]},
                 OnnxGraph::int64);
    return;
  }
  if (name == "logits") {
    const bool has_several = task == "multilabel";
    graph.output("scores", has_several ? graph.add("Sigmoid", {value}) : graph.add("Softmax", {value}, {{"axis", 1}}),
                 shape);
  }
  graph.output(name, value, shape);
}

}  // namespace

void export_onnx(Network& network, Sample& batch, const Settings& settings) {
  const auto request = from_value<contract::OnnxExport>(batch.attributes());
  const Tensors inputs = tensors_of(batch, at::kCPU, settings);
  OnnxGraph graph;
  std::string input = graph.input(request.onnx_input, batch.read(request.onnx_input).shape);
  if (request.onnx_normalization) input = add_normalization(graph, input, *request.onnx_normalization);
  Tensors outputs;
  std::string model;
  try {
    const OnnxRecorder recorder(graph, inputs.at(request.onnx_input), input, state_of(network));
    outputs = network.predict(inputs).outputs;
    if (outputs.empty()) throw Error("it has no outputs");
    for (const auto& [name, output] : outputs) {
      add_outputs(graph, name, recorder.result(output), borrow(output).shape, settings.task);
    }
    model = graph.model();
  } catch (const Error& error) {
    throw Refusal(
        formatted("the model cannot become an ONNX file, since {}\n  export its weights with --out FILE.safetensors, "
                  "or train it with `pytorch_trainer`",
                  error.what()));
  }
  for (const auto& [name, output] : outputs) add_field(batch, name, output);
  File(request.onnx_file.value(), O_WRONLY | O_CREAT | O_EXCL).write(model);
}

}  // namespace flowrun::train
