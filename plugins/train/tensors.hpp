// Between the fields of a sample and LibTorch's tensors.
#pragma once

#include <ATen/ATen.h>
#include <torch/nn/module.h>

#include <flowrun/sample.hpp>
#include <string>
#include <vector>

namespace flowrun::train {

using NamedTensors = std::vector<std::pair<std::string, at::Tensor>>;

// Its parameters, then its buffers.
NamedTensors state_of(const torch::nn::Module& network);

// Both share the memory. `tensor` must be dense.
at::Tensor borrow(const Tensor& tensor, at::Device device = at::kCPU);
Tensor borrow(const at::Tensor& tensor);

std::size_t bytes_of(const NamedTensors& tensors);

// Copies, into row-major order. If it `lends`, it copies only what is not so in main memory already.
void add_field(Sample& sample, const std::string& name, const at::Tensor& tensor, bool lends = false);

// Refuses a field that is missing or has another shape.
void load_field(const Sample& snapshot, const std::string& name, const at::Tensor& target);

}  // namespace flowrun::train
