#include "plugins/models/ssd/prior_plan.hpp"

#include <algorithm>
#include <cmath>

#include "formats/formatted.hpp"

namespace flowrun::models {

void PriorPlan::describe(Schema& schema) {
  schema
      .param("sizes", sizes,
             "In pixels: each map's square, the finest first, and one more for the last map's larger square.")
      .above(0);
  schema.param("steps", steps, "In pixels: from cell to cell of each map.").above(0);
  schema
      .param("per_cell", per_cell,
             "For each map: 2 squares, and with 4, 6 or 8 also the aspects 2, 3 and 4, wide and tall.")
      .one_of({2, 4, 6, 8});
  schema
      .param("smallest", smallest,
             "For small objects, in place of `sizes`: the finest map's square is at most this share of the image's "
             "side, and the limit doubles from map to map.")
      .above(0)
      .at_most(1);
}

PriorPlan PriorPlan::completed(const std::string& backbone, std::size_t maps, Size image) const {
  const int side = std::min(image.width, image.height);
  const auto check = [&](const char* key, std::size_t given, std::size_t needed) {
    if (given == 0 || given == needed) return;
    throw Refusal(formatted("priors.{} has {} numbers, and {} has {} maps at {} pixels\n  give it {}", key, given,
                            backbone, maps, side, needed));
  };
  check("sizes", sizes.size(), maps + 1);
  check("steps", steps.size(), maps);
  check("per_cell", per_cell.size(), maps);
  if (smallest && !sizes.empty()) throw Refusal("priors has both `sizes` and `smallest`\n  keep one of them");

  PriorPlan plan = *this;
  if (sizes.empty() && backbone == "small") {
    for (const double of_256 : {18, 44, 100, 256}) plan.sizes.push_back(of_256 * side / 256);
  } else if (sizes.empty()) {
    // Whole percents of the side, as in the authors' scripts: SSD300's, or with more maps SSD512's.
    const std::size_t least = maps > 6 ? 15 : 20;
    const std::size_t rise = (90 - least) / (maps - 2);
    plan.sizes.push_back((maps > 6 ? 7.0 : 10.0) * side / 100);
    for (std::size_t map = 0; map < maps; ++map) plan.sizes.push_back(double(least + map * rise) * side / 100);
  }
  for (std::size_t map = 0; smallest && map < maps; ++map) {
    plan.sizes[map] = std::min(plan.sizes[map], std::ldexp(*smallest * side, int(map)));
  }
  for (std::size_t map = 0; per_cell.empty() && map < maps; ++map) {
    plan.per_cell.push_back(map == 0 || map + 2 >= maps ? 4 : 6);
  }
  if (steps.empty() && backbone == "vgg16" && image == Size{300, 300}) plan.steps = {8, 16, 32, 64, 100, 300};
  return plan;
}

std::vector<Box> PriorPlan::place(std::span<const Size> cells, Size image, Size planned, bool keep_sizes) const {
  const double scale =
      keep_sizes ? 1.0 : double(std::min(image.width, image.height)) / std::min(planned.width, planned.height);
  std::vector<PriorMap> maps;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    const Point even{double(image.width) / cells[i].width, double(image.height) / cells[i].height};
    const bool is_given = !steps.empty() && image == planned;
    PriorMap& map = maps.emplace_back(
        PriorMap{cells[i], is_given ? Point{steps[i], steps[i]} : even, sizes[i] * scale, sizes[i + 1] * scale, {}});
    while (priors_per_cell(map.aspects.size()) < per_cell[i]) map.aspects.push_back(2 + double(map.aspects.size()));
  }
  return make_priors(maps);
}

}  // namespace flowrun::models
