#include <flowrun/stage.hpp>

struct ColorCast {
  double probability = 0.5;
  flowrun::Range red{0.8, 1.2};

  void describe(flowrun::Schema& schema) {
    schema.summary("Make the image warmer or colder.").needs(flowrun::Meaning::image).keeps_geometry();
    schema.param("probability", probability, "Chance of a change.").between(0, 1);
    schema.param("red", red, "A factor for red. Blue is divided by it.").between(0.1, 10);
  }

  // Several threads are here at once. `recolor`, `warp` and `crop` edit a plan, and touch no pixel.
  void apply(flowrun::Sample& sample, flowrun::Random& random) const {
    if (!random.chance(probability)) return;
    const auto gain = float(random.uniform(red));
    sample.recolor(flowrun::ColorOp::matrix({gain, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1 / gain, 0}));
  }
};

FLOWRUN_STAGE("color_cast", ColorCast)
