#include <algorithm>
#include <flowrun/stage.hpp>

struct PixelNoise {
  double probability = 0.5;
  int levels = 16;

  void describe(flowrun::Schema& schema) {
    schema.summary("Add noise to every level.").needs(flowrun::Meaning::image).keeps_geometry();
    schema.param("probability", probability, "Chance of noise.").between(0, 1);
    schema.param("levels", levels, "The most to add or take away.").between(0, 255);
  }

  // `edit` makes the pixels, as uint8 [height, width, 3]. So this costs least after `resize`.
  void apply(flowrun::Sample& sample, flowrun::Random& random) const {
    if (!random.chance(probability)) return;
    for (std::uint8_t& level : sample.edit("image").values<std::uint8_t>()) {
      level = std::uint8_t(std::clamp(level + random.integer(-levels, levels), 0, 255));
    }
  }
};

FLOWRUN_STAGE("pixel_noise", PixelNoise)
