#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plugins/cuda/kernel.hpp"
#include "tests/gpu/simulation/stream.hpp"

struct CUevent_st {  // NOLINT(readability-identifier-naming)
  int device;
  std::shared_future<void> reached;
};

namespace {

constexpr int devices = 3;
constexpr int pinned = -1;
constexpr std::size_t most_bytes = std::size_t{1} << 32U;
thread_local int current = 0;

struct Allocation {
  int device;
  std::vector<char> bytes;
};
std::mutex allocating;
std::map<const char*, Allocation, std::greater<>> allocations;

// All ones are NaN, so memory that nothing has written to shows.
cudaError_t allocate(void** memory, std::size_t bytes, int device) {
  if (bytes > most_bytes) return cudaErrorMemoryAllocation;
  Allocation allocation{device, std::vector<char>(bytes, char(-1))};
  const char* start = allocation.bytes.data();
  *memory = allocation.bytes.data();
  ++flowrun::simulation::counts().allocations;
  if (device == pinned) flowrun::simulation::counts().pinned_bytes += std::int64_t(bytes);
  const std::scoped_lock lock(allocating);
  allocations.emplace(start, std::move(allocation));
  return cudaSuccess;
}

cudaError_t release(void* memory) {
  const std::scoped_lock lock(allocating);
  const auto found = allocations.find(static_cast<const char*>(memory));
  if (found == allocations.end()) return cudaErrorInvalidValue;
  if (found->second.device == pinned) flowrun::simulation::counts().pinned_bytes -= std::ssize(found->second.bytes);
  allocations.erase(found);
  return cudaSuccess;
}

bool is_default(cudaStream_t stream) { return stream == nullptr || stream == cudaStreamLegacy; }
int device_of(cudaStream_t stream) { return is_default(stream) ? current : stream->device; }

cudaError_t run(cudaStream_t stream, const std::function<void()>& work) {
  is_default(stream) ? work() : stream->add(work);
  return cudaSuccess;
}

}  // namespace

int flowrun::simulation::current_device() { return current; }

bool flowrun::simulation::is_on_device(const void* memory, std::size_t bytes, int device) {
  const std::scoped_lock lock(allocating);
  const auto* start = static_cast<const char*>(memory);
  const auto found = allocations.lower_bound(start);
  return found != allocations.end() && found->second.device == device &&
         start + bytes <= found->first + found->second.bytes.size();
}

bool flowrun::simulation::is_pinned(const void* memory, std::size_t bytes) {
  return is_on_device(memory, bytes, pinned);
}

flowrun::simulation::Counts& flowrun::simulation::counts() {
  static Counts all;
  return all;
}

cudaError_t flowrun::cuda::start_kernels(const flowrun_pass& pass, cudaStream_t stream) {
  if (device_of(stream) != current) return cudaErrorInvalidResourceHandle;
  if (!simulation::is_on_device(pass.canvases, sizeof *pass.canvases * pass.count, current)) {
    return cudaErrorIllegalAddress;
  }
  return run(stream, [pass, device = current] {
    const auto require = [device](const void* memory, std::size_t bytes) {
      if (bytes > 0 && !simulation::is_on_device(memory, bytes, device)) std::abort();
    };
    for (const flowrun_canvas& canvas : std::span(pass.canvases, std::size_t(pass.count))) {
      require(canvas.target, std::size_t{3} * canvas.width * canvas.height * canvas.dtype.bits / 8);
      require(canvas.layers, sizeof *canvas.layers * canvas.layer_count);
      if (canvas.histogram != nullptr) require(canvas.histogram, sizeof *canvas.histogram * FLOWRUN_TABLE_LENGTH);
      for (const flowrun_layer& layer : std::span(canvas.layers, std::size_t(canvas.layer_count))) {
        if (layer.pixels != nullptr) {
          require(layer.pixels, std::size_t(layer.stride) * (layer.height - 1) + std::size_t{3} * layer.width);
        }
        require(layer.colors, sizeof *layer.colors * layer.color_count);
        for (const flowrun_color_op& op : std::span(layer.colors, std::size_t(layer.color_count))) {
          if (op.kind == FLOWRUN_COLOR_TABLE) {
            require(layer.tables, std::size_t(op.values[0] + 1) * FLOWRUN_TABLE_LENGTH);
          }
        }
      }
    }
    run_on_host(pass);
  });
}

// NOLINTBEGIN(readability-identifier-naming)
const char* cudaGetErrorString(cudaError_t /*error*/) { return "a simulated error"; }
const char* cudaGetErrorName(cudaError_t /*error*/) { return "simulated"; }

// SIMULATED_DRIVER may give another, as 12020 for CUDA 12.2.
cudaError_t cudaDriverGetVersion(int* version) {
  const char* other = std::getenv("SIMULATED_DRIVER");
  *version = other != nullptr ? std::stoi(other) : CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = devices;
  return cudaSuccess;
}

// SIMULATED_CAPABILITY_1=37 gives device 1 compute capability 3.7. With 0, it does not answer.
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  const char* other = std::getenv(("SIMULATED_CAPABILITY_" + std::to_string(device)).c_str());
  const int capability = other != nullptr ? std::stoi(other) : 80;
  if (capability == 0) return cudaErrorUnknown;
  std::ranges::copy(std::string_view("simulated GPU"), properties->name);
  properties->major = capability / 10;
  properties->minor = capability % 10;
  properties->uuid.bytes[0] = char(device);
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  current = device;
  return device >= 0 && device < devices ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) { return allocate(memory, bytes, current); }
cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned /*flags*/) { return allocate(memory, bytes, pinned); }
cudaError_t cudaFree(void* memory) { return release(memory); }
cudaError_t cudaFreeHost(void* memory) { return release(memory); }

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/, cudaStream_t stream) {
  using namespace flowrun::simulation;
  if (is_on_device(from, bytes, device_of(stream))) {
    ++counts().downloads;
    if (!is_pinned(to, bytes)) ++counts().pageable_downloads;
  } else if (is_on_device(to, bytes, device_of(stream)) && is_pinned(from, bytes)) {
    ++counts().uploads;
  } else {
    return cudaErrorInvalidValue;
  }
  return run(stream, [=] { std::memcpy(to, from, bytes); });
}

cudaError_t cudaMemsetAsync(void* memory, int value, size_t bytes, cudaStream_t stream) {
  if (!flowrun::simulation::is_on_device(memory, bytes, device_of(stream))) return cudaErrorInvalidValue;
  ++flowrun::simulation::counts().fills;
  return run(stream, [=] { std::memset(memory, value, bytes); });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = *greatest = 0;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned /*flags*/, int /*priority*/) {
  *stream = new CUstream_st(current);
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream) { return stream->is_idle() ? cudaSuccess : cudaErrorNotReady; }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  ++flowrun::simulation::counts().waits;
  if (!is_default(stream) && !stream->is_idle()) stream->mark().wait();
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return event->reached.valid() ? run(stream, [reached = event->reached] { reached.wait(); }) : cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st{current, {}};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  if (device_of(stream) != event->device) return cudaErrorInvalidResourceHandle;
  event->reached = is_default(stream) ? std::shared_future<void>() : stream->mark();
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  const bool waits =
      event->reached.valid() && event->reached.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
  return waits ? cudaErrorNotReady : cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  ++flowrun::simulation::counts().waits;
  return cudaStreamWaitEvent(nullptr, event, 0);
}
// NOLINTEND(readability-identifier-naming)
