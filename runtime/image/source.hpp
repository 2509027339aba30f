// Where a deferred image gets its pixels.
#pragma once

#include <flowrun/abi.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <flowrun/geometry.hpp>
#include <memory>
#include <span>

namespace flowrun::runtime {

// A view of 8-bit RGB pixels.
struct Pixels {
  const std::uint8_t* data = nullptr;
  std::ptrdiff_t stride = 0;
  Size size;

  const std::uint8_t* row(int y) const { return data + y * stride; }

  Pixels part(const flowrun_rect& rect) const {
    return {row(rect.y) + std::ptrdiff_t{3} * rect.x, stride, {rect.width, rect.height}};
  }

  // Of a copy without gaps between its rows.
  std::size_t dense_bytes() const { return std::size_t{3} * size.width * size.height; }

  Pixels copy_to(void* memory) const {
    const std::ptrdiff_t length = std::ptrdiff_t{3} * size.width;
    auto* const first = static_cast<std::uint8_t*>(memory);
    for (int y = 0; y < size.height; ++y) std::memcpy(first + y * length, row(y), std::size_t(length));
    return {first, length, size};
  }
};

// Memory that a thread keeps from image to image, so that rendering causes no page faults.
class Scratch {
 public:
  // Not cleared, and valid until the next call.
  std::uint8_t* reserve(std::size_t bytes) {
    if (bytes > capacity_) {
      memory_ = std::make_unique_for_overwrite<std::uint8_t[]>(bytes);
      capacity_ = bytes;
    }
    return memory_.get();
  }

 private:
  std::unique_ptr<std::uint8_t[]> memory_;
  std::size_t capacity_ = 0;
};

class PixelSource {
 public:
  virtual ~PixelSource() = default;

  virtual int max_shrink() const = 0;

  // Empty, or as flowrun_pixel_source has it.
  virtual std::span<const std::uint8_t> jpeg() const { return {}; }

  // The memory that it keeps alive, as far as that is known.
  virtual std::size_t held_bytes() const { return 0; }

  // As flowrun_decode_request describes it.
  virtual Pixels decode(int shrink, const flowrun_rect& window, Scratch& scratch) const = 0;
};

}  // namespace flowrun::runtime
