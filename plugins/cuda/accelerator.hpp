// NVIDIA's GPUs, as flowrun_accelerator describes a kind of device.
#pragma once

#include <flowrun/accelerator.hpp>
#include <memory>
#include <optional>

#include "plugins/cuda/handles.hpp"
#include "plugins/cuda/jpeg_decoder.hpp"

namespace flowrun::cuda {

// Every call makes its device current for the calling thread, and leaves it so.
class Port {
 public:
  explicit Port(int device);
  ~Port();
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;

  void* allocate(bool pinned, std::size_t bytes) const;
  void release(bool pinned, void* memory) const;
  void copy(void* to, const void* from, std::size_t bytes) const;
  void decode(std::span<flowrun_jpeg> files);
  void widen(std::span<const flowrun_jpeg> files, std::span<flowrun_rect> regions);
  void decode(std::span<flowrun_jpeg> files, std::span<const flowrun_rect> regions);
  void paint(const flowrun_pass& pass) const;
  void wait() const;

 private:
  JpegDecoder& decoder();

  int device_;
  Stream stream_;
  std::optional<JpegDecoder> decoder_;
};

struct Accelerator {
  static void describe(Schema& schema);
  static Value list();
  static std::unique_ptr<Port> open(int device) { return std::make_unique<Port>(device); }
  static void begin_range(const char* name);
  static void end_range();
};

}  // namespace flowrun::cuda
