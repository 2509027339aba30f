// Which priors each map of a backbone gets: the paper's, unless they are given.
#pragma once

#include <flowrun/schema.hpp>
#include <optional>
#include <vector>

#include "plugins/models/ssd/priors.hpp"

namespace flowrun::models {

struct PriorPlan {
  std::vector<double> sizes;
  std::vector<double> steps;
  std::vector<std::int64_t> per_cell;
  std::optional<double> smallest;

  void describe(Schema& schema);

  // Fills in what is not given, for images of that size. Without steps, a map's cells divide the image evenly.
  PriorPlan completed(const std::string& backbone, std::size_t maps, Size image) const;

  // Of a completed plan. For an image of another size than planned, the priors scale with it, unless they
  // `keep_sizes`.
  std::vector<Box> place(std::span<const Size> cells, Size image, Size planned, bool keep_sizes = false) const;
};

}  // namespace flowrun::models
