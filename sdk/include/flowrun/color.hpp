// Colours and colour operations, in RGB levels of 255.
#pragma once

#include <flowrun/abi.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>

namespace flowrun {

// Written [r, g, b] in a graph, or as one number for all three.
struct Color {
  std::array<float, 3> rgb{};

  bool operator==(const Color&) const = default;
};

// Each clamps its result to 0..255.
struct ColorOp : flowrun_color_op {
  // Three rows of (r, g, b, offset).
  static ColorOp matrix(const std::array<float, 12>& rows) {
    ColorOp op{{FLOWRUN_COLOR_MATRIX, {}}};
    std::copy(rows.begin(), rows.end(), op.values);
    return op;
  }

  // level * gain + offset
  static ColorOp linear(double gain, double offset) {
    const auto g = float(gain);
    const auto o = float(offset);
    return matrix({g, 0, 0, o, 0, g, 0, o, 0, 0, g, o});
  }

  // Multiplies each pixel's distance from its own grey, as Pillow and torchvision change the saturation. 0 makes grey.
  static ColorOp colorfulness(double factor) {
    const auto f = float(factor);
    const float r = 0.299F * (1 - f);
    const float g = 0.587F * (1 - f);
    const float b = 0.114F * (1 - f);
    return matrix({r + f, g, b, 0, r, g + f, b, 0, r, g, b + f, 0});
  }

  // These three work in HSV.
  static ColorOp saturation(double factor) { return {{FLOWRUN_COLOR_SATURATION, {float(factor)}}}; }
  static ColorOp hue(double degrees) { return {{FLOWRUN_COLOR_HUE, {float(degrees)}}}; }
  static ColorOp value(double factor) { return {{FLOWRUN_COLOR_VALUE, {float(factor)}}}; }

  // These four look at the whole image as it is at that point, so they cost least after a crop and a resize.
  static ColorOp contrast(double factor) { return {{FLOWRUN_COLOR_CONTRAST, {float(factor)}}}; }
  static ColorOp autocontrast() { return {{FLOWRUN_COLOR_AUTOCONTRAST, {}}}; }
  static ColorOp equalize() { return {{FLOWRUN_COLOR_EQUALIZE, {}}}; }
  static ColorOp sharpen(double factor) { return {{FLOWRUN_COLOR_SHARPEN, {float(factor)}}}; }
};

// A new level for each of the 256 old ones: of red, then green, then blue.
struct LevelTable {
  std::array<std::uint8_t, std::size_t{3} * 256> levels{};

  // `new_level(level)` for all three channels, rounded and clamped.
  template <class Function>
  static LevelTable of(const Function& new_level) {
    LevelTable table;
    for (std::size_t i = 0; i < 256; ++i) {
      const auto level = std::uint8_t(std::lround(std::clamp(double(new_level(int(i))), 0.0, 255.0)));
      table.levels[i] = table.levels[256 + i] = table.levels[512 + i] = level;
    }
    return table;
  }
};

}  // namespace flowrun
