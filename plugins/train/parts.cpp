#include "plugins/train/parts.hpp"

#include <flowrun/contracts/batch.hpp>

#include "plugins/train/tensors.hpp"

namespace flowrun::train {

at::Tensor laid_out(const at::Tensor& tensor, const Settings& settings) {
  return settings.channels_last && tensor.dim() == 4 ? tensor.contiguous(at::MemoryFormat::ChannelsLast) : tensor;
}

Tensors tensors_of(const Sample& batch, at::Device device, const Settings& settings) {
  Tensors tensors;
  for (const Field& field : batch.fields()) {
    const bool stays = std::ranges::count(settings.host_fields, field.name) > 0;
    const at::Tensor tensor = stays ? borrow(batch.read(field.name)) : borrow(batch.on_device(field.name), device);
    tensors[field.name] = field.meaning == Meaning::image ? laid_out(tensor, settings) : tensor;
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
