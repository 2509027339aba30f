#include "plugins/train/tensors.hpp"

#include <ATen/DLConvertor.h>

#include "formats/formatted.hpp"

namespace flowrun::train {
namespace {

DType dtype_of(const at::Tensor& tensor) {
  const DLDataType type = at::getDLDataType(tensor);
  return {type.code, type.bits};
}

Shape shape_of(const at::Tensor& tensor) { return Shape(std::span(tensor.sizes().data(), tensor.sizes().size())); }

}  // namespace

NamedTensors state_of(const torch::nn::Module& network) {
  NamedTensors state = network.named_parameters().pairs();
  std::ranges::copy(network.named_buffers().pairs(), std::back_inserter(state));
  return state;
}

at::Tensor borrow(const Tensor& tensor, at::Device device) {
  const at::ScalarType type = at::toScalarType(DLDataType{tensor.dtype.code, tensor.dtype.bits, 1});
  // Without a target, LibTorch would ask the driver where the memory lies.
  return at::for_blob(tensor.data, at::IntArrayRef(tensor.shape.begin(), tensor.shape.end()))
      .options(at::dtype(type).device(device))
      .target_device(device)
      .make_tensor();
}

Tensor borrow(const at::Tensor& tensor) { return {tensor.data_ptr(), dtype_of(tensor), shape_of(tensor)}; }

std::size_t bytes_of(const NamedTensors& tensors) {
  std::size_t bytes = 0;
  for (const auto& [name, tensor] : tensors) bytes += tensor.nbytes();
  return bytes;
}

void add_field(Sample& sample, const std::string& name, const at::Tensor& tensor, bool lends) {
  if (lends && tensor.is_cpu() && tensor.is_contiguous()) return sample.lend(name, borrow(tensor));
  borrow(sample.add(name, Meaning::data, dtype_of(tensor), shape_of(tensor))).copy_(tensor.detach());
}

void load_field(const Sample& snapshot, const std::string& name, const at::Tensor& target) {
  const std::optional<Field> field = snapshot.find(name);
  if (!field || field->shape != shape_of(target)) {
    throw Refusal(formatted(
        "{} is {} in the checkpoint, but the model needs {}\n  it is another model's; start again with --fresh", name,
        field ? field->shape.text() : "missing", shape_of(target).text()));
  }
  target.detach().copy_(borrow(snapshot.read(name)));
}

}  // namespace flowrun::train
