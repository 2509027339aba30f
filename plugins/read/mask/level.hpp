// What a mask file stores for a pixel: a grey level, a palette's index, or a colour.
#pragma once

#include <array>
#include <cstdint>

namespace flowrun::read {

// A colour whose channels are equal is that grey level, since tools save one mask either way.
using Level = std::uint32_t;

inline constexpr Level color_flag = 1U << 24U;

constexpr Level level_of(unsigned red, unsigned green, unsigned blue) {
  return red == green && green == blue ? red : color_flag | red << 16U | green << 8U | blue;
}

constexpr bool is_color(Level level) { return level >= color_flag; }

constexpr std::array<int, 3> rgb_of(Level level) {
  if (!is_color(level)) return {int(level), int(level), int(level)};
  return {int(level >> 16U & 255U), int(level >> 8U & 255U), int(level & 255U)};
}

}  // namespace flowrun::read
