// The device's memory, queue and events, and its registration.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/record_function.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/core/impl/alloc_cpu.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <mutex>
#include <utility>

#include "tests/gpu/test_device/test_device.hpp"

namespace flowrun::simulation {
namespace {

struct Queue {
  c10::DeviceIndex device = 0;
  std::int64_t operations = 0;
  std::int64_t awaited = 0;  // the host knows that many of them to be done
};
thread_local Queue queue;

void append_to_log(const std::string& line) {
  static std::mutex turn;
  static std::ofstream file(std::getenv("SIMULATED_GPU_LOG"));
  const std::scoped_lock lock(turn);
  file << line << '\n';
  if (!line.starts_with("operation")) file.flush();
}

template <class... Words>
void write_line(const Words&... words) {
  static const bool is_logged = std::getenv("SIMULATED_GPU_LOG") != nullptr;
  if (is_logged) append_to_log(c10::str(words...));
}

std::unique_ptr<at::ObserverContext> note_scope(const at::RecordFunction& scope) {
  const at::Context& context = at::globalContext();
  write_line(scope.name(), " tf32_matmul=", context.allowTF32CuBLAS(),
             " cudnn_attention=", context.userEnabledCuDNNSDP());
  return nullptr;
}

// An event is the number of operations before it.
struct Guard final : c10::impl::DeviceGuardImplInterface {
  at::DeviceType type() const override { return test_device; }
  c10::DeviceIndex deviceCount() const noexcept override { return 8; }
  at::Device getDevice() const override { return current_test_device(); }
  at::Device exchangeDevice(at::Device device) const override {
    return {test_device, std::exchange(queue.device, device.index())};
  }
  void setDevice(at::Device device) const override { queue.device = device.index(); }
  void uncheckedSetDevice(at::Device device) const noexcept override { queue.device = device.index(); }

  c10::Stream getStream(at::Device device) const override { return c10::Stream(c10::Stream::DEFAULT, device); }
  c10::Stream getDefaultStream(at::Device device) const override { return getStream(device); }
  c10::Stream exchangeStream(c10::Stream stream) const override { return stream; }

  void record(void** event, const c10::Stream& /*stream*/, c10::DeviceIndex /*device*/,
              c10::EventFlag /*flag*/) const override {
    if (*event == nullptr) *event = new std::int64_t;
    *static_cast<std::int64_t*>(*event) = queue.operations;
  }

  // Whoever asks goes on asking until it is reached.
  bool queryEvent(void* event) const override {
    if (const std::int64_t place = *static_cast<std::int64_t*>(event); place > queue.awaited) {
      write_line("wait event");
      queue.awaited = place;
    }
    return true;
  }

  void destroyEvent(void* event, c10::DeviceIndex /*device*/) const noexcept override {
    delete static_cast<std::int64_t*>(event);
  }
  void block(void* /*event*/, const c10::Stream& /*stream*/) const override {}
  double elapsedTime(void* /*first*/, void* /*second*/, c10::DeviceIndex /*device*/) const override { return 0; }
};

struct DeviceMemory final : c10::DeviceAllocator {
  c10::DataPtr allocate(std::size_t bytes) override {
    void* block = c10::alloc_cpu(bytes);
    return {block, block, c10::free_cpu, current_test_device()};
  }

  void copy_data(void* to, const void* from, std::size_t bytes) const override { std::memcpy(to, from, bytes); }
  bool initialized() override { return true; }
  void emptyCache(c10::MempoolId_t /*pool*/) override { note_wait("emptyCache"); }
  void recordStream(const c10::DataPtr& /*memory*/, c10::Stream /*stream*/) override {}
  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex /*device*/) override { return {}; }
  void resetAccumulatedStats(c10::DeviceIndex /*device*/) override {}
  void resetPeakStats(c10::DeviceIndex /*device*/) override {}
};

// It is told from other memory by its deleter.
struct PinnedMemory final : c10::Allocator {
  static void release(void* block) { c10::free_cpu(block); }

  c10::DataPtr allocate(std::size_t bytes) override {
    void* block = c10::alloc_cpu(bytes);
    return {block, block, release, at::Device(at::kCPU)};
  }

  void copy_data(void* to, const void* from, std::size_t bytes) const override { std::memcpy(to, from, bytes); }
};

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex /*device*/) const override { return true; }

  const at::Generator& getDefaultGenerator(c10::DeviceIndex /*device*/) const override {
    return at::detail::getDefaultCPUGenerator();
  }

  c10::Allocator* getPinnedMemoryAllocator() const override {
    static auto* const pinned = new PinnedMemory;
    return pinned;
  }
};

// LibTorch keeps all of these until the process ends.
[[gnu::constructor]] void register_test_device() {
  c10::register_privateuse1_backend("simulated_gpu");
  c10::impl::registerDeviceGuard(test_device, new Guard);
  c10::SetAllocator(test_device, test_device_allocator());
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  at::addGlobalCallback(at::RecordFunctionCallback(note_scope).scopes({at::RecordScope::USER_SCOPE}));
}

}  // namespace

void note_operation(const std::string& name, at::ScalarType type) {
  ++queue.operations;
  write_line("operation ", name, " ", type);
}

void note_wait(const std::string& cause) {
  queue.awaited = queue.operations;
  write_line("wait ", cause);
}

at::Device current_test_device() { return {test_device, queue.device}; }

at::Allocator* test_device_allocator() {
  static auto* const memory = new DeviceMemory;
  return memory;
}

bool is_pinned(const at::Tensor& tensor) { return tensor.storage().data_ptr().get_deleter() == &PinnedMemory::release; }

}  // namespace flowrun::simulation
