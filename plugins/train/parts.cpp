#include "plugins/train/parts.hpp"

#include <flowrun/contracts/batch.hpp>

#include "formats/image_layout.hpp"
#include "plugins/train/tensors.hpp"

namespace flowrun::train {
namespace {

// The type and the layout change in one pass on the tensor's device, and in none if both are right already.
at::Tensor as_model_images(const at::Tensor& stored, const Field& field, const Settings& settings) {
  const bool channels_last = has_channels_last(field.shape, settings.fields[field.name].channels_last);
  const at::MemoryFormat format =
      settings.channels_last && stored.dim() == 4 ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous;
  const at::Tensor images = channels_last ? stored.permute({0, 3, 1, 2}) : stored;
  if (images.scalar_type() == at::kFloat) return images.contiguous(format);
  return images.to(at::kFloat, /*non_blocking=*/false, /*copy=*/false, format);
}

}  // namespace

at::Tensor laid_out(const at::Tensor& tensor, const Settings& settings) {
  return settings.channels_last && tensor.dim() == 4 ? tensor.contiguous(at::MemoryFormat::ChannelsLast) : tensor;
}

Tensors tensors_of(const Sample& batch, at::Device device, const Settings& settings) {
  Tensors tensors;
  for (const Field& field : batch.fields()) {
    const bool stays = std::ranges::count(settings.host_fields, field.name) > 0;
    const at::Tensor tensor = stays ? borrow(batch.read(field.name)) : borrow(batch.on_device(field.name), device);
    tensors[field.name] = field.meaning == Meaning::image ? as_model_images(tensor, field, settings) : tensor;
    if (field.meaning == Meaning::raster) tensors[field.name] = tensor.to(at::kFloat);
  }
  return tensors;
}

std::vector<Part> parts_of(const Sample& batch, at::Device device, const Settings& settings) {
  const auto attributes = from_value<contract::Batch>(batch.attributes());
  const std::vector<std::string>& keys = attributes.keys;
  const Tensors tensors = tensors_of(batch, device, settings);
  const int count = settings.accumulate;
  std::vector<Part> parts(static_cast<std::size_t>(count));
  auto group = attributes.groups.begin();
  for (std::int64_t i = 0, first = 0; first < std::ssize(keys); ++i) {
    const std::int64_t rows = count > 1 ? attributes.parts.at(std::size_t(i)) : std::ssize(keys);
    if (rows == 0) continue;
    Part& part = parts[std::size_t(i)];
    part.first_row = first;
    part.keys.assign(keys.begin() + first, keys.begin() + first + rows);
    for (const auto& [name, tensor] : tensors) part.tensors[name] = count > 1 ? tensor.narrow(0, first, rows) : tensor;
    for (std::int64_t left = rows; left > 0 && group != attributes.groups.end(); ++group) {
      left -= part.groups.emplace_back(*group);
    }
    first += rows;
  }
  return parts;
}

}  // namespace flowrun::train
