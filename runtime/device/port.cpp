#include "runtime/device/port.hpp"

#include <flowrun/jpeg_regions.h>

namespace flowrun::runtime {

Port::Port(const Devices& devices, const Device& device)
    : stage_(devices.stage()), accelerator_(devices.accelerator()), device_(device) {
  stage_.check(accelerator_.open(stage_.instance(), device.number, &port_), device_.id);
}

std::shared_ptr<BufferPool> Port::make_pool(bool pinned) {
  return std::make_shared<BufferPool>(
      [self = shared_from_this(), pinned](std::size_t bytes) { return self->allocate(pinned, bytes); });
}

Buffer Port::allocate(bool pinned, std::size_t bytes) {
  void* memory = nullptr;
  stage_.check(accelerator_.allocate(port_, pinned ? 1 : 0, bytes, &memory), device_.id);
  return {static_cast<std::byte*>(memory), [self = shared_from_this(), pinned](std::byte* given) {
            self->accelerator_.release(self->port_, pinned ? 1 : 0, given);
          }};
}

void Port::copy(void* to, const void* from, std::size_t bytes) const {
  if (bytes > 0) stage_.check(accelerator_.copy(port_, to, from, bytes), device_.id);
}

void Port::decode(std::span<flowrun_jpeg> files) const {
  if (!files.empty()) stage_.check(accelerator_.decode(port_, files.data(), files.size()), device_.id);
}

void Port::widen(std::span<const flowrun_jpeg> files, std::span<flowrun_rect> regions) const {
  if (!stage_.plugin().has(FLOWRUN_JPEG_REGIONS)) {
    for (std::size_t i = 0; i < files.size(); ++i) regions[i] = {0, 0, files[i].width, files[i].height};
    return;
  }
  const auto& ability = stage_.ability<flowrun_jpeg_regions>(FLOWRUN_JPEG_REGIONS);
  stage_.check(ability.widen(port_, files.data(), regions.data(), files.size()), device_.id);
}

void Port::decode(std::span<flowrun_jpeg> files, std::span<const flowrun_rect> regions) const {
  if (!stage_.plugin().has(FLOWRUN_JPEG_REGIONS)) return decode(files);
  const auto& ability = stage_.ability<flowrun_jpeg_regions>(FLOWRUN_JPEG_REGIONS);
  stage_.check(ability.decode(port_, files.data(), regions.data(), files.size()), device_.id);
}

void Port::paint(const flowrun_pass& pass) const {
  stage_.check(stage_.ability<flowrun_canvases>(FLOWRUN_CANVASES).paint(port_, &pass), device_.id);
}

void Port::wait() const { stage_.check(accelerator_.wait(port_), device_.id); }

}  // namespace flowrun::runtime
