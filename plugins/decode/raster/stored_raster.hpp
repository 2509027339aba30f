// The values of a decoded file, in the type and the order that the file or its library has them in.
#pragma once

#include <flowrun/geometry.hpp>
#include <flowrun/tensor.hpp>
#include <memory>
#include <string>
#include <vector>

namespace flowrun::decode {

struct StoredRaster {
  Size size;
  DType dtype;
  std::size_t row_stride = 0;  // in values
  std::size_t column_stride = 1;
  std::vector<const std::byte*> channels;  // the first value of each, which needs no alignment
  std::vector<std::shared_ptr<const void>> owners;

  // Appends `count` channels that start `stride` values apart.
  void add_channels(const void* first, std::size_t count, std::size_t stride);

  Shape shape() const { return {std::ssize(channels), size.height, size.width}; }

  // `target` has that shape, and this type or float32.
  void copy_to(const Tensor& target) const;
};

// Up to four channels count as one image, and each further four as another.
struct RasterLimit {
  double megapixels = 256;
  std::string file;

  // Refuses more.
  void check(std::uint64_t width, std::uint64_t height, std::uint64_t channels) const;
};

}  // namespace flowrun::decode
