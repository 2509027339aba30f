#include "plugins/train/device.hpp"

#include <ATen/DeviceAccelerator.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <c10/core/impl/alloc_cpu.h>
#include <dlfcn.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

#include "formats/formatted.hpp"
#include "plugins/train/arena.hpp"
#include "plugins/train/tensors.hpp"

namespace flowrun::train {
namespace {

// LibTorch keeps it, and may free tensors, until the process ends.
class ArenaAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(std::size_t bytes) override {
    constexpr std::size_t smallest = std::size_t{256} << 10U;
    void* block = bytes >= smallest ? arena().allocate(bytes) : nullptr;
    if (block == nullptr) block = c10::alloc_cpu(bytes);
    return {block, block, release, at::Device(at::kCPU)};
  }

  c10::DeleterFnPtr raw_deleter() const override { return release; }
  void copy_data(void* to, const void* from, std::size_t bytes) const override { default_copy_data(to, from, bytes); }

 private:
  static Arena& arena() {
    static auto* const only = new Arena(std::size_t(::sysconf(_SC_PHYS_PAGES)) * std::size_t(::sysconf(_SC_PAGESIZE)));
    return *only;
  }

  static void release(void* block) {
    if (!arena().release(block)) c10::free_cpu(block);
  }
};

// NVRTC opens its second library by name alone. In PyTorch's wheel, it is Python that loads that beforehand.
void preload_nvrtc() {
  Dl_info library{};
  if (::dladdr(reinterpret_cast<void*>(&at::globalContext), &library) == 0) return;
  const std::filesystem::path folder = std::filesystem::path(library.dli_fname).parent_path() / "../../nvidia/cu13/lib";
  std::error_code no_wheel;
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(folder, no_wheel)) {
    if (file.filename().string().starts_with("libnvrtc-builtins.so")) ::dlopen(file.c_str(), RTLD_LAZY);
  }
}

}  // namespace

void check_reaches(const std::string& kind) {
  if (kind == "cpu" || kind == c10::get_privateuse1_backend()) return;
  if (kind == "cuda" && at::hasCUDA()) return preload_nvrtc();
  throw Refusal(formatted("its LibTorch cannot reach the device \"{}\"\n  use one with CUDA, or --devices cpu", kind));
}

void keep_large_cpu_tensors() {
  static auto* const allocator = new ArenaAllocator;
  c10::SetCPUAllocator(allocator);
}

Tensor lend(const Replica& replica, const at::Tensor& tensor) {
  Tensor lent = borrow(tensor);
  if (!is_queued(replica)) return lent;
  lent.device_type = FLOWRUN_DEVICE_CUDA;
  lent.device_id = std::stoi(replica.device.substr(replica.device.find(':') + 1));
  return lent;
}

void release_cached_memory(at::Device device) {
  if (!device.is_cpu()) at::accelerator::emptyCache();
}

at::Tensor send_to_host(const at::Tensor& tensor) {
  return at::empty(tensor.sizes(), at::dtype(tensor.dtype()).pinned_memory(!tensor.is_cpu())).copy_(tensor, true);
}

Mark::Mark(at::Device device, bool timed) {
  if (device.is_cpu()) return;
  event_.emplace(device.type(), timed ? c10::EventFlag::BACKEND_DEFAULT : c10::EventFlag::PYTORCH_DEFAULT)
      .record(c10::impl::VirtualGuardImpl(device.type()).getStream(device));
}

double Mark::seconds_until(const Mark& later) const {
  return event_ && later.event_ ? event_->elapsedTime(*later.event_) / 1000 : 0;
}

// LibTorch's own wait would spin on a core that the data path needs.
void Mark::wait() const {
  while (event_ && !event_->query()) std::this_thread::sleep_for(std::chrono::microseconds(50));
}

}  // namespace flowrun::train
