#include "plugins/cuda/kernel.hpp"

namespace flowrun::cuda {
namespace {

__global__ void paint_canvases(const flowrun_pass pass) {
  paint_pixel(pass, int(blockIdx.x), int(threadIdx.x), int(threadIdx.y));
}

__global__ void make_tables(const flowrun_pass pass) { make_table(pass, int(blockIdx.x), threadIdx.x); }

}  // namespace

// Unlike cudaGetLastError after <<<>>>, this gives no error that an earlier call has left behind.
cudaError_t start_kernels(const flowrun_pass& pass, cudaStream_t stream) {
  const cudaLaunchConfig_t pixels{
      dim3(unsigned(blocks_of(pass))), dim3(block_width, block_height), 0, stream, nullptr, 0};
  const cudaError_t code = cudaLaunchKernelEx(&pixels, paint_canvases, pass);
  if (code != cudaSuccess || pass.has_histograms == 0) return code;
  const cudaLaunchConfig_t channels{dim3(unsigned(pass.count)), dim3(3), 0, stream, nullptr, 0};
  return cudaLaunchKernelEx(&channels, make_tables, pass);
}

}  // namespace flowrun::cuda
