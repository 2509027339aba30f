#include <flowrun/stage.hpp>

struct Sharpen {
  double probability = 0.5;
  flowrun::Range factor{2, 2};

  void describe(flowrun::Schema& schema) {
    schema
        .summary(
            "Multiply each pixel's distance from a smoothed image, as Pillow's `Sharpness` does. It costs least after "
            "`resize`.")
        .needs(flowrun::Meaning::image)
        .keeps_geometry();
    schema.param("probability", probability, "Chance of doing so.").between(0, 1);
    schema.param("factor", factor, "0 smooths, 1 changes nothing, and more sharpens.").between(0, 100);
  }

  void apply(flowrun::Sample& sample, flowrun::Random& random) const {
    if (random.chance(probability)) sample.recolor(flowrun::ColorOp::sharpen(random.uniform(factor)));
  }
};

FLOWRUN_STAGE("sharpen", Sharpen)
