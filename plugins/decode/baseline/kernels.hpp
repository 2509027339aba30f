// The vectorised steps from a file to RGB. At full size they round exactly as libjpeg-turbo does by default.
#pragma once

#include <cstddef>
#include <cstdint>
#include <flowrun/geometry.hpp>

namespace flowrun::decode {

// Kernels work in whole vectors, so every row has this many bytes to spare after its end.
inline constexpr std::size_t spare_bytes = 192;

struct Copied {
  std::size_t read = 0;
  std::size_t written = 0;
};

// Copies compressed data without the 0 that follows each 255 in it. It stops at any other 255, and at the last byte.
// `target` needs room for `length` bytes.
Copied copy_plain_data(const std::uint8_t* data, std::size_t length, std::uint8_t* target);

// Turns a row of blocks into samples, and leaves zeros in its place. `steps` is a group (see blocks.hpp) of the
// quantisation steps. A block gives `size` samples, each the mean of those that it stands for: 8, 4, 2 or 1 high, and
// as wide or twice as wide.
void transform_blocks(std::int16_t* blocks, std::size_t count, const std::int16_t* steps, Size size,
                      std::uint8_t* samples, std::ptrdiff_t stride);

// A row of chroma. If it is halved, it is interpolated linearly, with three parts of the `near` row to one of the `far`
// row. That is null if the chroma has all its rows. The samples just before and after both rows must then be valid.
struct ChromaRow {
  const std::uint8_t* near = nullptr;
  const std::uint8_t* far = nullptr;
};

// Where the first pixel lies in the first sample of the chroma.
enum class ChromaPlace : std::uint8_t { none, whole, left_half, right_half };

void convert_to_rgb(const std::uint8_t* luma, ChromaRow blue, ChromaRow red, ChromaPlace place, std::size_t count,
                    std::uint8_t* rgb);

}  // namespace flowrun::decode
