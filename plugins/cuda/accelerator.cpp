#include "plugins/cuda/accelerator.hpp"

#include <nvtx3/nvToolsExt.h>

#include <cstdlib>
#include <thread>

#include "formats/formatted.hpp"
#include "plugins/cuda/kernel.hpp"
#include "plugins/cuda/memory.hpp"

namespace flowrun::cuda {
namespace {

constexpr int cuda_major = CUDART_VERSION / 1000;
// Compute capabilities, times ten. cmake/Cuda.cmake compiles for the same.
constexpr int least_for_cuda_12 = 60;
constexpr int least_capability = cuda_major == 12 ? least_for_cuda_12 : 75;
constexpr const char* take_cuda_12 = "take the CUDA 12 build, with FLOWRUN_CUDA=12 tools/run in a checkout";

// Any driver of the build's major version will do, or a later one.
int count_devices() {
  int driver = 0;
  check(cudaDriverGetVersion(&driver));
  if (driver == 0) throw Error("there is no NVIDIA driver\n  install one, or start the container with its GPUs");
  if (driver / 1000 < cuda_major) {
    throw Error(formatted("the NVIDIA driver is for CUDA {}.{}, and this build needs {}\n  {}", driver / 1000,
                          driver % 1000 / 10, cuda_major,
                          driver / 1000 == 12 ? take_cuda_12 : "upgrade the driver to version 525 or later"));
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

Value entry_of(int device) {
  Value entry = Value::table({{"name", "GPU"}, {"identity", ""}, {"type", int{FLOWRUN_DEVICE_CUDA}}});
  cudaDeviceProp properties{};
  if (const cudaError_t code = cudaGetDeviceProperties(&properties, device); code != cudaSuccess) {
    entry.entry("unusable") = formatted("CUDA says: {}\n  see what nvidia-smi says of it", cudaGetErrorString(code));
    return entry;
  }
  std::string identity;
  for (const char byte : properties.uuid.bytes) identity += formatted("{:02x}", std::uint8_t(byte));
  const int capability = 10 * properties.major + properties.minor;
  entry.entry("name") = &properties.name[0];
  entry.entry("identity") = identity;
  entry.entry("capability") = capability / 10.0;
  if (capability < least_for_cuda_12) {
    entry.entry("unusable") =
        formatted("its compute capability is {:.1f}, and flowrun needs {:.1f}\n  no build or driver changes that",
                  capability / 10.0, least_for_cuda_12 / 10.0);
  } else if (capability < least_capability) {
    entry.entry("unusable") = formatted("its compute capability is {:.1f}, and CUDA {} needs {:.1f}\n  {}",
                                        capability / 10.0, cuda_major, least_capability / 10.0, take_cuda_12);
  }
  return entry;
}

}  // namespace

void Accelerator::describe(Schema& schema) {
  schema.summary(
      "Bring batches onto NVIDIA GPUs, and make their images there. `--devices` loads it, and no graph names it.");
}

Value Accelerator::list() {
  Value devices = Value::list();
  for (int device = 0, count = count_devices(); device < count; ++device) devices.append(entry_of(device));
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

void Port::paint(const flowrun_pass& pass) const {
  check(cudaSetDevice(device_));
  if (blocks_of(pass) > 0) check(start_kernels(pass, stream_.get()));
}

void Port::wait() const {
  check(cudaSetDevice(device_));
  wait_for(stream_.get());
}

}  // namespace flowrun::cuda
