// The vectorised steps on one row of an image. Highway picks the widest instruction set at run time.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <flowrun/color.hpp>
#include <span>

#include "runtime/image/plan.hpp"

namespace flowrun::runtime {

// Kernels work in whole vectors, so each row of scratch floats has this many to spare after its end.
inline constexpr std::size_t row_padding = 64;

// The red, green and blue of one row, apart.
using Planes = std::array<float*, 3>;

void recolor_row(const Recoloring& colors, const Planes& row, std::size_t width);
Color recolored(const Color& color, const Recoloring& colors);

void fill_row(const Color& color, std::size_t width, const Planes& row);

// From RGB. It reads exactly `width` pixels.
void load_bytes(const std::uint8_t* rgb, std::size_t width, const Planes& row);

// A row that layers are added to from the top down, as flowrun_canvas has it.
struct RowSum {
  Planes levels;
  float* left;  // the share of each pixel that no layer has taken
};

// A pixel's coverage is `coverage[x] * row_coverage`, which is 0 in the padding. The sum starts at `x`.
void add_layer(const Planes& row, const float* coverage, float row_coverage, float opacity, std::size_t width,
               const RowSum& sum, std::size_t x);

// Writes the finished row, and clears the sum for the next.
void add_fill(const RowSum& sum, const Color& fill, std::size_t width, const Planes& row);

// The levels of flowrun_table_of for FLOWRUN_COLOR_CONTRAST, without a histogram or a table. The pixels are dense.
void change_contrast(std::span<std::uint8_t> rgb, float factor);

// As Pillow does, which leaves the outermost pixels alone. The target is dense.
void sharpen(const Pixels& source, float factor, std::uint8_t* target);

}  // namespace flowrun::runtime
