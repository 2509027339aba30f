// Generated images under seeded random plans, for whatever renders them besides the CPU path.
#pragma once

#include <cmath>
#include <flowrun/random.hpp>

#include "runtime/sample/edits.hpp"
#include "runtime/sample/paste.hpp"

namespace flowrun::test {

inline void move(runtime::Record& sample, const Affine& map, Size size, Filter filter = Filter::bilinear,
                 const float* fill = nullptr) {
  runtime::warp(sample, {sizeof(flowrun_warp),
                         {map.xx, map.xy, map.dx, map.yx, map.yy, map.dy},
                         size.width,
                         size.height,
                         fill,
                         nullptr,
                         std::int32_t(filter)});
}

// Noise is the hardest case: any shift of a filter shows.
inline runtime::Record noise_image(Random& random, Size size) {
  runtime::Record sample;
  for (std::uint8_t& level :
       sample.add("image", Meaning::image, {}, {size.height, size.width, 3}).tensor().values<std::uint8_t>()) {
    level = std::uint8_t(random.bits());
  }
  sample.default_fill = {{120, 30, 200}};
  return sample;
}

// With `jumps`, some edits turn a small difference in rounding into a large one, in a few pixels.
inline void edit_at_random(runtime::Record& sample, Random& random, bool jumps,
                           runtime::Record (*make_partner)(Random&, Size) = noise_image) {
  const auto between = [&](double low, double high) { return low + (high - low) * random.integer(0, 1000) / 1000; };
  const Size size = runtime::image_size(sample);
  const double x = between(-0.6, 0.8) * size.width;
  const double y = between(-0.6, 0.8) * size.height;
  const double amount = between(0, 2);
  const Size other{random.integer(1, 150), random.integer(1, 150)};
  const auto filter = Filter(random.integer(0, jumps ? 2 : 1));
  const int choice = random.integer(0, jumps ? 19 : 16);
  if (choice == 0) move(sample, Affine::shift(-std::floor(x), -std::floor(y)), other);
  if (choice == 1) move(sample, Affine::shift(-x - 1e-3, -y - 1e-3), other, filter);
  if (choice == 2) move(sample, Affine::mirror_x(size.width), size);
  if (choice == 3) move(sample, Affine::transpose(), {size.height, size.width});
  if (choice == 4) {
    move(sample, Affine::rotation(180 * amount + 0.1, {size.width / 2.0, size.height / 2.0}), size, filter);
  }
  if (choice == 5) runtime::recolor(sample, ColorOp::linear(amount, 40 - 40 * amount));
  if (choice == 6) runtime::recolor(sample, ColorOp::saturation(amount));
  if (choice == 7) runtime::recolor(sample, ColorOp::hue(400 * (amount - 1)));
  if (choice == 8) runtime::recolor(sample, ColorOp::matrix({0.2F, 0.9F, 0, 5, 0, 0.3F, 0.8F, -9, 0.7F, 0, 0.4F, 0}));
  if (choice == 9) runtime::recolor(sample, ColorOp::value(amount));
  if (choice == 10) runtime::recolor(sample, ColorOp::contrast(amount));
  if (choice == 11) runtime::recolor(sample, ColorOp::sharpen(amount));
  if (choice == 12) runtime::map_levels(sample, LevelTable::of([](int level) { return 255 - level / 2; }));
  if (choice == 13) runtime::cover(sample, {int(x), int(y), other.width, other.height}, {{9, 99, 199}});
  if (choice == 14) move(sample, {1, amount - 1.0003, 0, 0, 1, 0}, size, filter);
  if (choice == 15 || choice == 16) {
    runtime::Record partner = make_partner(random, other);
    edit_at_random(partner, random, jumps, make_partner);
    runtime::paste(sample, partner,
                   {sizeof(flowrun_paste), int(x), int(y), choice == 15 ? 1 : float(amount / 2), nullptr});
  }
  if (choice == 17) runtime::recolor(sample, ColorOp::equalize());
  if (choice == 18) runtime::recolor(sample, ColorOp::autocontrast());
  if (choice == 19) {
    runtime::map_levels(sample, LevelTable::of([](int level) { return level < 128 ? level : 255 - level / 2; }));
  }
}

inline runtime::Record planned_image(Random& random, Size final_size, bool jumps = false) {
  runtime::Record sample = noise_image(random, {random.integer(1, 150), random.integer(1, 150)});
  for (int edits = random.integer(0, 6); edits > 0; --edits) edit_at_random(sample, random, jumps);
  const Size size = runtime::image_size(sample);
  move(sample, Affine::scale(double(final_size.width) / size.width, double(final_size.height) / size.height),
       final_size, Filter(random.integer(0, 1)));
  runtime::normalize(sample, {{{124, 116, 104}}, {{64, 64, 64}}});
  return sample;
}

struct Levels {
  double mean = 0;
  double most = 0;
};

// How far `floats`, [3, H, W], lie from what the CPU path makes of such a sample, in levels of 255.
inline Levels distance_from_cpu(runtime::Record& sample, const Tensor& floats) {
  std::vector<float> expected(floats.shape.elements());
  runtime::render(sample, "image", {expected.data(), floats.dtype, floats.shape});
  Levels levels;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const double difference = 64 * std::abs(floats.values<float>()[i] - expected[i]);
    levels.mean += difference / double(expected.size());
    levels.most = std::max(levels.most, difference);
  }
  return levels;
}

}  // namespace flowrun::test
