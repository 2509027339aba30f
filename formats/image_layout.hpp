// A batch's images, whichever type and layout the batcher has given them.
#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <flowrun/geometry.hpp>
#include <flowrun/tensor.hpp>
#include <limits>
#include <vector>

namespace flowrun {

// `images` is the shape of a batch's field. It decides, unless it fits both layouts: then what the stream has
// `described` does. So a trainer, which knows only the stream that it trains on, can take a validation's batches.
inline bool has_channels_last(const Shape& images, bool described) {
  return images.rank() == 4 && images[3] == 3 && (images[1] != 3 || described);
}

inline float from_float16(std::uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  const float special =
      fraction == 0 ? std::numeric_limits<float>::infinity() : std::numeric_limits<float>::quiet_NaN();
  const float size = exponent == 31  ? special
                     : exponent == 0 ? std::ldexp(float(fraction), -24)
                                     : std::ldexp(float(fraction + 1024), exponent - 25);
  return (bits & 0x8000) != 0 ? -size : size;
}

inline float from_bfloat16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }

struct FloatImage {
  Size size;
  std::vector<float> values;  // [H, W, 3], normalised as in the batch
};

// One of a batch's `images`, which must lie in main memory.
inline FloatImage float_image_of(const Tensor& images, std::int64_t row, bool described_channels_last) {
  const bool channels_last = has_channels_last(images.shape, described_channels_last);
  if (images.shape.rank() != 4 || (!channels_last && images.shape[1] != 3)) {
    throw Error("expected images as [B, 3, H, W] or [B, H, W, 3], found " + images.shape.text());
  }
  const Tensor stored = images.row(row);
  const std::size_t down = channels_last ? 0 : 1;
  const std::size_t pixels = stored.shape.elements() / 3;
  FloatImage image{{int(stored.shape[down + 1]), int(stored.shape[down])}, std::vector<float>(3 * pixels)};
  const auto gather = [&](const auto* values, const auto& widened) {
    for (std::size_t i = 0; i < 3 * pixels; ++i) {
      image.values[i] = widened(values[channels_last ? i : i % 3 * pixels + i / 3]);
    }
  };
  const auto plain = [](auto value) { return float(value); };
  const void* data = stored.bytes().data();
  if (stored.dtype == DType{FLOWRUN_FLOAT, 16}) {
    gather(static_cast<const std::uint16_t*>(data), from_float16);
  } else if (stored.dtype == DType{FLOWRUN_BFLOAT, 16}) {
    gather(static_cast<const std::uint16_t*>(data), from_bfloat16);
  } else if (stored.dtype == DType::of<std::uint8_t>()) {
    gather(static_cast<const std::uint8_t*>(data), plain);
  } else {
    gather(stored.values<const float>().data(), plain);
  }
  return image;
}

}  // namespace flowrun
