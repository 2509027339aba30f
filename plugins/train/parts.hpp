// A slice of a batch as LibTorch's tensors, cut into the parts that are computed one after another.
#pragma once

#include <flowrun/torch/model.hpp>
#include <string>
#include <vector>

#include "plugins/train/settings.hpp"

namespace flowrun::train {

// It has no tensors if it has no sample.
struct Part {
  Tensors tensors;
  std::vector<std::string> keys;
  std::int64_t first_row = 0;
  std::vector<std::int64_t> groups;  // the rows of each, if the batch has any
};

// Channels-last, unless the model objects. Convolutions run faster so: about 1.4 times on the CPU, and without a
// conversion on a GPU's tensor cores.
at::Tensor laid_out(const at::Tensor& tensor, const Settings& settings);

// They may share the batch's memory. Images are float32 [B, 3, H, W], whatever the batcher has made.
Tensors tensors_of(const Sample& batch, at::Device device, const Settings& settings);
std::vector<Part> parts_of(const Sample& batch, at::Device device, const Settings& settings);

}  // namespace flowrun::train
