// For a plugin that stands for a kind of device: a stage with `Value list()`, `open(int device)`, which returns a
// std::unique_ptr to a port, and static `begin_range` and `end_range`, followed by
// FLOWRUN_ACCELERATOR_STAGE("name", Struct). A port has `allocate`, `release`, `copy`, `decode` and `wait`, as
// flowrun_accelerator has them. It may have `paint(pass)` of flowrun_canvases too, and the functions of
// flowrun_jpeg_regions: `widen(files, regions)` and `decode(files, regions)`, with spans.
#pragma once

#include <flowrun/canvases.h>
#include <flowrun/jpeg_regions.h>

#include <flowrun/stage.hpp>
#include <span>
#include <string_view>

namespace flowrun {

// The host's `lock_devices`, for as long as it lives.
class DeviceLock {
 public:
  DeviceLock() { detail::host->lock_devices(); }
  ~DeviceLock() { detail::host->unlock_devices(); }
  DeviceLock(const DeviceLock&) = delete;
  DeviceLock& operator=(const DeviceLock&) = delete;
};

namespace detail {

template <class T, class Port = typename decltype(std::declval<T>().open(0))::element_type>
inline constexpr flowrun_accelerator accelerator_of{
    sizeof(flowrun_accelerator),
    [](void* self, flowrun_receiver devices) { return guard([&] { stage_of<T>(self).list().send(devices); }); },
    [](void* self, std::int32_t device, void** port) {
      return guard([&] { *port = stage_of<T>(self).open(device).release(); });
    },
    [](void* port) { delete static_cast<Port*>(port); },
    [](void* port, std::int32_t pinned, std::size_t bytes, void** memory) {
      return guard([&] { *memory = static_cast<Port*>(port)->allocate(pinned != 0, bytes); });
    },
    [](void* port, std::int32_t pinned, void* memory) noexcept {
      static_cast<Port*>(port)->release(pinned != 0, memory);
    },
    [](void* port, void* to, const void* from, std::size_t bytes) {
      return guard([&] { static_cast<Port*>(port)->copy(to, from, bytes); });
    },
    [](void* port, flowrun_jpeg* files, std::size_t count) {
      return guard([&] { static_cast<Port*>(port)->decode(std::span(files, count)); });
    },
    nullptr,
    [](void* port) { return guard([&] { static_cast<Port*>(port)->wait(); }); },
    T::begin_range,
    T::end_range};

template <class Port>
inline constexpr flowrun_jpeg_regions jpeg_regions_of{
    sizeof(flowrun_jpeg_regions),
    [](void* port, const flowrun_jpeg* files, flowrun_rect* regions, std::size_t count) {
      return guard([&] { static_cast<Port*>(port)->widen(std::span(files, count), std::span(regions, count)); });
    },
    [](void* port, flowrun_jpeg* files, const flowrun_rect* regions, std::size_t count) {
      return guard([&] { static_cast<Port*>(port)->decode(std::span(files, count), std::span(regions, count)); });
    }};

template <class Port>
inline constexpr flowrun_canvases canvases_of{sizeof(flowrun_canvases), [](void* port, const flowrun_pass* pass) {
                                                return guard([&] { static_cast<Port*>(port)->paint(*pass); });
                                              }};

template <class T>
const void* find_accelerator(const char* id) {
  using Port = typename decltype(std::declval<T>().open(0))::element_type;
  if constexpr (requires(Port& port) { port.widen(std::span<const flowrun_jpeg>(), std::span<flowrun_rect>()); }) {
    if (std::string_view(id) == FLOWRUN_JPEG_REGIONS) return &jpeg_regions_of<Port>;
  }
  if constexpr (requires { &Port::paint; }) {
    if (std::string_view(id) == FLOWRUN_CANVASES) return &canvases_of<Port>;
  }
  return std::string_view(id) == FLOWRUN_ACCELERATOR ? &accelerator_of<T> : nullptr;
}

}  // namespace detail
}  // namespace flowrun

#define FLOWRUN_ACCELERATOR_STAGE(name, Type) \
  FLOWRUN_DETAIL_ENTRY(name, Type, nullptr, ::flowrun::detail::find_accelerator<Type>)
