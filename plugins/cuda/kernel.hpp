#pragma once

#include <cuda_runtime_api.h>

#include "plugins/cuda/pixel.hpp"

namespace flowrun::cuda {

// On the current device.
cudaError_t start_kernels(const flowrun_pass& pass, cudaStream_t stream);

}  // namespace flowrun::cuda
