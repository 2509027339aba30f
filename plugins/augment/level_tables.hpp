// The tables that several stages share. They are defined as in Pillow.
#pragma once

#include <flowrun/color.hpp>

namespace flowrun::augment {

inline LevelTable solarized(double threshold) {
  return LevelTable::of([threshold](int level) { return level >= threshold ? 255 - level : level; });
}

inline LevelTable posterized(int bits) {
  return LevelTable::of([step = 1 << (8 - bits)](int level) { return level - level % step; });
}

}  // namespace flowrun::augment
