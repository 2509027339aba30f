// A queue of work on one device, as flowrun_accelerator describes it.
#pragma once

#include <flowrun/canvases.h>

#include <memory>
#include <span>

#include "runtime/device/devices.hpp"
#include "runtime/sample/buffer.hpp"

namespace flowrun::runtime {

// Its buffers keep it open.
class Port : public std::enable_shared_from_this<Port> {
 public:
  Port(const Devices& devices, const Device& device);
  ~Port() { accelerator_.close(port_); }
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;

  const Device& device() const { return device_; }

  Buffer allocate(bool pinned, std::size_t bytes);
  std::shared_ptr<BufferPool> make_pool(bool pinned);

  void copy(void* to, const void* from, std::size_t bytes) const;
  void decode(std::span<flowrun_jpeg> files) const;
  void paint(const flowrun_pass& pass) const;
  void wait() const;

  // As flowrun_jpeg_regions has them. An accelerator without that ability gets whole images.
  void widen(std::span<const flowrun_jpeg> files, std::span<flowrun_rect> regions) const;
  void decode(std::span<flowrun_jpeg> files, std::span<const flowrun_rect> regions) const;

 private:
  const Stage& stage_;
  const flowrun_accelerator& accelerator_;
  Device device_;
  void* port_ = nullptr;
};

}  // namespace flowrun::runtime
