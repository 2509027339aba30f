#include <flowrun/stage.hpp>

#include "plugins/augment/raster_checks.hpp"

struct Flip {
  double probability = 0.5;
  std::string direction = "horizontal";

  void describe(flowrun::Schema& schema) {
    schema.summary("Mirror the image.").needs(flowrun::Meaning::image);
    schema.param("probability", probability, "Chance of a flip.").between(0, 1);
    schema.param("direction", direction, "Left to right, or top to bottom.").one_of({"horizontal", "vertical"});
  }

  void setup(flowrun::Setup& setup) const {
    if (probability > 0) flowrun::augment::warn_of_targets(setup);
    for (const auto& [name, field] : flowrun::contract::stream_of(setup).fields) {
      if (probability == 0 || field.meaning != name_of(flowrun::Meaning::keypoints) || !field.mirror.empty()) continue;
      throw flowrun::Refusal(
          "it mirrors keypoints, and nothing says which are left and right\n  give the reader `keypoint_pairs`, or "
          "remove it");
    }
  }

  void apply(flowrun::Sample& sample, flowrun::Random& random) const {
    if (!random.chance(probability)) return;
    sample.warp(direction == "horizontal" ? flowrun::Affine::mirror_x(sample.width())
                                          : flowrun::Affine::mirror_y(sample.height()));
  }
};

FLOWRUN_STAGE("flip", Flip)
