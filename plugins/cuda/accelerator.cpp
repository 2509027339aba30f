#include "plugins/cuda/accelerator.hpp"

#include <nvtx3/nvToolsExt.h>

#include <cstdlib>
#include <thread>

#include "formats/formatted.hpp"
#include "plugins/cuda/kernel.hpp"
#include "plugins/cuda/memory.hpp"

namespace flowrun::cuda {
namespace {

int count_devices() {
  int driver = 0;
  check(cudaDriverGetVersion(&driver));
  if (driver == 0) throw Error("there is no NVIDIA driver\n  install one, or start the container with its GPUs");
  if (driver / 1000 < CUDART_VERSION / 1000) {
    throw Error(formatted("the NVIDIA driver is for CUDA {}.{}, and this build needs {}\n  upgrade the driver",
                          driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000));
  }
  int count = 0;
  const cudaError_t code = cudaGetDeviceCount(&count);
  if (code == cudaSuccess && count > 0) return count;
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (code == cudaErrorNoDevice && visible != nullptr) {
    throw Error(formatted("CUDA_VISIBLE_DEVICES is \"{}\", which leaves no GPU\n  name one there", visible));
  }
  throw Error(formatted("CUDA says: {}\n  see whether nvidia-smi finds the GPU", cudaGetErrorString(code)));
}

}  // namespace

void Accelerator::describe(Schema& schema) {
  schema.summary(
      "Bring batches onto NVIDIA GPUs, and make their images there. `--devices` loads it, and no graph names it.");
}

Value Accelerator::list() {
  Value devices = Value::list();
  for (int device = 0, count = count_devices(); device < count; ++device) {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, device));
    if (10 * properties.major + properties.minor < 75) {
      throw Error(formatted(
          "cuda:{} [{}] has compute capability {}.{}, below CUDA 13's 7.5\n  hide it with CUDA_VISIBLE_DEVICES", device,
          &properties.name[0], properties.major, properties.minor));
    }
    std::string identity;
    for (const char byte : properties.uuid.bytes) identity += formatted("{:02x}", std::uint8_t(byte));
    devices.append(
        Value::table({{"name", &properties.name[0]}, {"identity", identity}, {"type", int{FLOWRUN_DEVICE_CUDA}}}));
  }
  return devices;
}

void Accelerator::begin_range(const char* name) { nvtxRangePushA(name); }
void Accelerator::end_range() { nvtxRangePop(); }

Port::Port(int device) : device_(device) {
  check(cudaSetDevice(device_));
  stream_ = make_stream();
}

Port::~Port() { cudaSetDevice(device_); }

void* Port::allocate(bool pinned, std::size_t bytes) const {
  check(cudaSetDevice(device_));
  void* memory = nullptr;
  cudaError_t code = allocate_memory(pinned, &memory, bytes);
  // cuDNN's trials take nearly all free memory for a moment.
  for (int tries = 0; code == cudaErrorMemoryAllocation && tries < 30; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    code = allocate_memory(pinned, &memory, bytes);
  }
  if (code == cudaErrorMemoryAllocation) {
    throw Error(formatted("there is no room for {:.1f} MiB more of a batch in {}\n  lower the batcher's `size`, or {}",
                          double(bytes) * 0x1p-20, pinned ? "pinned memory" : "the GPU's memory",
                          pinned ? "its `queue`" : "leave more room by raising the trainer's `accumulate`"));
  }
  check(code);
  return memory;
}

// After a failure, work that uses the memory may still be under way.
void Port::release(bool pinned, void* memory) const {
  cudaSetDevice(device_);
  cudaStreamSynchronize(stream_.get());
  release_memory(pinned, memory);
}

void Port::copy(void* to, const void* from, std::size_t bytes) const {
  check(cudaSetDevice(device_));
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_.get()));
}

JpegDecoder& Port::decoder() {
  check(cudaSetDevice(device_));
  return decoder_ ? *decoder_ : decoder_.emplace();
}

void Port::decode(std::span<flowrun_jpeg> files) { decoder().decode(files, stream_.get()); }

void Port::widen(std::span<const flowrun_jpeg> files, std::span<flowrun_rect> regions) {
  decoder().widen(files, regions);
}

void Port::decode(std::span<flowrun_jpeg> files, std::span<const flowrun_rect> regions) {
  decoder().decode(files, regions, stream_.get());
}

void Port::render(const flowrun_image_job* jobs, const Tensor& target) const {
  check(cudaSetDevice(device_));
  const Launch launch{jobs, static_cast<float*>(target.data), int(target.shape[0]), int(target.shape[3]),
                      int(target.shape[2])};
  if (launch.blocks() > 0) check(start_kernel(launch, stream_.get()));
}

void Port::wait() const {
  check(cudaSetDevice(device_));
  wait_for(stream_.get());
}

}  // namespace flowrun::cuda
