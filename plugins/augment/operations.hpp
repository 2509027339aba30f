// The operations that RandAugment and TrivialAugment choose from, and how timm and torchvision scale them.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <flowrun/stage.hpp>

#include "plugins/augment/level_tables.hpp"

namespace flowrun::augment {

// timm has all but the first, and torchvision all but the last two.
enum class Operation : std::uint8_t {
  identity,
  shear_x,  // by a slope, about the top left corner
  shear_y,
  translate_x,  // by pixels
  translate_y,
  rotate,      // by degrees
  brightness,  // these four by a factor
  color,
  contrast,
  sharpness,
  posterize,  // to bits
  solarize,   // from a level on
  autocontrast,
  equalize,
  invert,
  solarize_add  // levels, to those below 128
};

struct Choice {
  Operation operation;
  double amount = 0;
};

inline void carry_out(const Choice& choice, Sample& sample, const std::optional<Color>& fill, Filter filter) {
  const double amount = choice.amount;
  const Size size = sample.size();
  const auto warp = [&](const Affine& map) { sample.warp(map, size, fill, filter); };
  switch (choice.operation) {
    case Operation::identity:
      return;
    case Operation::shear_x:
      return warp({1, -amount, 0, 0, 1, 0});
    case Operation::shear_y:
      return warp({1, 0, 0, -amount, 1, 0});
    case Operation::translate_x:
      return warp(Affine::shift(amount, 0));
    case Operation::translate_y:
      return warp(Affine::shift(0, amount));
    case Operation::rotate:
      return warp(Affine::rotation(amount, {size.width / 2.0, size.height / 2.0}));
    case Operation::brightness:
      return sample.recolor(ColorOp::linear(amount, 0));
    case Operation::color:
      return sample.recolor(ColorOp::colorfulness(amount));
    case Operation::contrast:
      return sample.recolor(ColorOp::contrast(amount));
    case Operation::sharpness:
      return sample.recolor(ColorOp::sharpen(amount));
    case Operation::posterize:
      return sample.recolor(posterized(int(amount)));
    case Operation::solarize:
      return sample.recolor(solarized(amount));
    case Operation::autocontrast:
      return sample.recolor(ColorOp::autocontrast());
    case Operation::equalize:
      return sample.recolor(ColorOp::equalize());
    case Operation::invert:
      return sample.recolor(ColorOp::linear(-1, 255));
    case Operation::solarize_add:
      return sample.recolor(LevelTable::of([amount](int level) { return level < 128 ? level + amount : level; }));
  }
}

// What torchvision's operations do at full strength.
struct Extremes {
  double shear;
  double translate_x;
  double translate_y;
  double degrees;
  double factor;
  int lost_bits;
};

// `strength` is from 0 to 1.
inline Choice draw_as_torchvision(double strength, const Extremes& most, Random& random) {
  const auto operation = Operation(random.integer(0, int(Operation::equalize)));
  const double either_way = random.chance(0.5) ? -strength : strength;
  switch (operation) {
    case Operation::shear_x:
    case Operation::shear_y:
      return {operation, either_way * most.shear};
    case Operation::translate_x:
      return {operation, std::trunc(float(either_way * most.translate_x))};
    case Operation::translate_y:
      return {operation, std::trunc(float(either_way * most.translate_y))};
    case Operation::rotate:
      return {operation, either_way * most.degrees};
    case Operation::posterize:
      return {operation, 8 - std::rint(float(strength * most.lost_bits))};
    case Operation::solarize:
      return {operation, float(255 * (1 - strength))};
    default:
      return {operation, 1 + either_way * most.factor};
  }
}

// `strength` is 1 at timm's magnitude of 10. Unless `increasing`, some operations get weaker as it grows.
inline Choice draw_as_timm(double strength, bool increasing, Size size, Random& random) {
  const auto operation = Operation(random.integer(int(Operation::shear_x), int(Operation::solarize_add)));
  const double either_way = random.chance(0.5) ? -strength : strength;
  const auto rising_or_falling = [&](double most) {
    const double amount = std::min(most, std::floor(strength * most));
    return increasing ? most - amount : amount;
  };
  switch (operation) {
    case Operation::shear_x:
    case Operation::shear_y:
      return {operation, either_way * 0.3};
    case Operation::translate_x:
      return {operation, either_way * 0.45 * size.width};
    case Operation::translate_y:
      return {operation, either_way * 0.45 * size.height};
    case Operation::rotate:
      return {operation, either_way * 30};
    case Operation::posterize:
      return {operation, rising_or_falling(4)};
    case Operation::solarize:
      return {operation, rising_or_falling(256)};
    case Operation::solarize_add:
      return {operation, std::floor(strength * 110)};
    default:
      return {operation, increasing ? std::max(0.1, 1 + either_way * 0.9) : 0.1 + 1.8 * strength};
  }
}

}  // namespace flowrun::augment
