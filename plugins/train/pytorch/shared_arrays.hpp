// Memory that Python maps, so that it reads a batch where it lies. python/flowrun/training/link.py is the other side.
#pragma once

#include <flowrun/tensor.hpp>
#include <optional>
#include <string>
#include <vector>

#include "formats/channel.hpp"

namespace flowrun::train {

struct NamedArray {
  std::string name;
  DType dtype;
  Shape shape;
  std::optional<Shape> strides;  // in values, unless it is dense and row-major
  std::span<const std::byte> bytes;
};

class SharedArrays {
 public:
  SharedArrays() = default;
  ~SharedArrays() { unmap(); }
  SharedArrays(const SharedArrays&) = delete;
  SharedArrays& operator=(const SharedArrays&) = delete;

  // Copies them in, over those of the last call, and says where each lies.
  Value fill(const std::vector<NamedArray>& arrays);

  // That of the file, if Python has not got it yet.
  std::vector<int> take_descriptor();

 private:
  void unmap();
  void grow(std::size_t bytes);

  std::optional<Descriptor> file_;
  std::span<std::byte> memory_;
  int unsent_ = -1;
};

}  // namespace flowrun::train
