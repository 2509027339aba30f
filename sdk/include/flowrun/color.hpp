// Colours and pointwise colour operations, in RGB levels of 255.
#pragma once

#include <flowrun/abi.h>

#include <algorithm>
#include <array>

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

  // These two work in HSV.
  static ColorOp saturation(double factor) { return {{FLOWRUN_COLOR_SATURATION, {float(factor)}}}; }
  static ColorOp hue(double degrees) { return {{FLOWRUN_COLOR_HUE, {float(degrees)}}}; }
};

}  // namespace flowrun
