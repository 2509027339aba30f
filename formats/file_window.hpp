// Parts of a file through one buffer, so that parts which lie close together cost one read.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "formats/files.hpp"

namespace flowrun {

struct Extent {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  std::uint64_t end() const { return offset + size; }
};

// Bytes of a file that are in memory already.
struct HeldBytes {
  Extent extent;
  const char* data = nullptr;
};

class FileWindow {
 public:
  // The window takes the file to end at `end`.
  FileWindow(const InputFile& file, std::uint64_t end, HeldBytes held = {}) : file_(file), end_(end), held_(held) {}

  std::uint64_t least_read = 4096;  // covers the headers and labels between two images

  std::uint64_t end() const { return end_; }

  // Throws unless the file has these bytes.
  void require(Extent part) const;

  // Valid until a part outside the buffer is asked for.
  std::string_view at(Extent part);

  // From `offset` on. It goes past the buffer, unless that has the bytes.
  void read(std::uint64_t offset, std::span<std::byte> target) const;

 private:
  bool holds(Extent part) const { return part.offset >= held_.extent.offset && part.end() <= held_.extent.end(); }

  const InputFile& file_;
  std::uint64_t end_;
  HeldBytes held_;
  std::unique_ptr<char[]> buffer_;
  std::uint64_t capacity_ = 0;
};

}  // namespace flowrun
