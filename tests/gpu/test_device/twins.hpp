// For one operation: CPU tensors over the memory of the device's, and the way back for what a CPU kernel makes of them.
#pragma once

#include <c10/core/CPUAllocator.h>

#include <utility>
#include <vector>

#include "tests/gpu/test_device/test_device.hpp"

namespace flowrun::simulation {

class Twins {
 public:
  // Tensors that share memory get twins that do.
  at::Tensor on_cpu(const at::Tensor& tensor) {
    if (tensor.is_cpu()) return tensor;
    for (const auto& [own, twin] : tensors_) {
      if (own.is_same(tensor)) return twin;
    }
    return tensors_.emplace_back(tensor, shaped_as(tensor, cpu_storage(tensor.storage()), c10::DispatchKey::CPU))
        .second;
  }

  // After the kernel, which may have resized its outputs.
  void write_back(at::Device device) {
    for (const auto& [own, twin] : storages_) {
      if (own.data() == twin.data()) continue;
      own.set_data_ptr_noswap(holding(twin, own.device()));
      own.set_nbytes(twin.nbytes());
    }
    for (const auto& [own, twin] : tensors_) {
      const c10::Storage storage = device_storage(twin.storage(), device);
      if (!storage.is_alias_of(own.storage())) own.unsafeGetTensorImpl()->set_storage_keep_dtype(storage);
      if (own.sizes() == twin.sizes() && own.strides() == twin.strides() &&
          own.storage_offset() == twin.storage_offset()) {
        continue;
      }
      own.unsafeGetTensorImpl()->set_sizes_and_strides(twin.sizes(), twin.strides(), twin.storage_offset());
    }
  }

  at::Tensor on_device(const at::Tensor& result, at::Device device) {
    for (const auto& [own, twin] : tensors_) {
      if (twin.is_same(result)) return own;
    }
    return shaped_as(result, device_storage(result.storage(), device), c10::DispatchKey::PrivateUse1);
  }

 private:
  static at::Tensor shaped_as(const at::Tensor& model, c10::Storage storage, c10::DispatchKey key) {
    at::Tensor tensor =
        at::detail::make_tensor<c10::TensorImpl>(std::move(storage), c10::DispatchKeySet(key), model.dtype());
    tensor.unsafeGetTensorImpl()->set_sizes_and_strides(model.sizes(), model.strides(), model.storage_offset());
    return tensor;
  }

  static c10::DataPtr holding(const c10::Storage& memory, at::Device device) {
    return {memory.mutable_data(), new c10::Storage(memory),
            [](void* held) { delete static_cast<c10::Storage*>(held); }, device};
  }

  c10::Storage cpu_storage(const c10::Storage& storage) {
    for (const auto& [own, twin] : storages_) {
      if (own.is_alias_of(storage)) return twin;
    }
    const c10::Storage borrowed({}, storage.nbytes(), c10::DataPtr(storage.mutable_data(), at::Device(at::kCPU)),
                                c10::GetCPUAllocator(), /*resizable=*/true);
    return storages_.emplace_back(storage, borrowed).second;
  }

  c10::Storage device_storage(const c10::Storage& storage, at::Device device) {
    for (const auto& [own, twin] : storages_) {
      if (twin.is_alias_of(storage)) return own;
    }
    const c10::Storage made({}, storage.nbytes(), holding(storage, device), test_device_allocator(),
                            /*resizable=*/true);
    return storages_.emplace_back(made, storage).first;
  }

  // The device's, and the CPU's.
  std::vector<std::pair<at::Tensor, at::Tensor>> tensors_;
  std::vector<std::pair<c10::Storage, c10::Storage>> storages_;
};

}  // namespace flowrun::simulation
