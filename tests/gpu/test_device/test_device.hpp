// A second device for LibTorch, called as the simulated GPU, so that the trainer and the models take a GPU's paths on a
// CPU. Its memory is the CPU's, and LibTorch's CPU kernels do its work at once. It refuses an operation on tensors of
// different devices, and rounds under autocast where CUDA does.
//
// If SIMULATED_GPU_LOG names a file, that gets a line for each operation, and for each time that a real device would
// have made the host wait:
//
//   train tf32_matmul=0 cudnn_attention=1
//   operation aten::convolution BFloat16
//   wait aten::_local_scalar_dense
#pragma once

#include <ATen/ATen.h>

#include <cstdint>
#include <string>

namespace flowrun::simulation {

inline constexpr at::DeviceType test_device = at::DeviceType::PrivateUse1;

// Each thread has a queue of its own, as each replica has a device.
void note_operation(const std::string& name, at::ScalarType type);
void note_wait(const std::string& cause);

at::Device current_test_device();
at::Allocator* test_device_allocator();
bool is_pinned(const at::Tensor& tensor);

}  // namespace flowrun::simulation
