// SSD's prior boxes (Liu et al., 2016): where they lie, which object each answers for, and how a box is coded on one.
#pragma once

#include <array>
#include <cstdint>
#include <flowrun/geometry.hpp>
#include <span>
#include <vector>

namespace flowrun::models {

struct PriorMap {
  Size cells;
  Point step;  // pixels from cell to cell
  double size = 0;
  double next_size = 0;
  std::vector<double> aspects;  // each gives a wide and a tall prior
};

// Per cell: a square of `size`, one between it and `next_size`, and the aspects'.
inline std::int64_t priors_per_cell(std::size_t aspects) { return 2 + 2 * std::int64_t(aspects); }

// Map by map, row by row, cell by cell, in pixels.
std::vector<Box> make_priors(std::span<const PriorMap> maps);

// For each prior, the index of its box, or -1. Each box takes its best prior, then every prior with an IoU of 0.5.
std::vector<std::int32_t> match_priors(std::span<const Box> priors, std::span<const Box> boxes);

// The unmatched priors with the highest loss, three for each matched one.
std::vector<std::int32_t> hard_negatives(std::span<const float> background_loss, std::span<const std::int32_t> matches);

inline constexpr double center_variance = 0.1;
inline constexpr double size_variance = 0.2;
inline constexpr double most_log_stretch = 10;  // so that a wild offset gives a finite box

// The shift of the centre and the logarithm of the stretch, over those variances.
using Offsets = std::array<float, 4>;
Offsets encode(const Box& box, const Box& prior);
Box decode(const Offsets& offsets, const Box& prior);

}  // namespace flowrun::models
