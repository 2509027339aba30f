#include <flowrun/stage.hpp>

struct Autocontrast {
  double probability = 0.5;

  void describe(flowrun::Schema& schema) {
    schema
        .summary(
            "Stretch each channel, so that its darkest level is 0 and its brightest 255. It costs least after "
            "`resize`.")
        .needs(flowrun::Meaning::image)
        .keeps_geometry();
    schema.param("probability", probability, "Chance of doing so.").between(0, 1);
  }

  void apply(flowrun::Sample& sample, flowrun::Random& random) const {
    if (random.chance(probability)) sample.recolor(flowrun::ColorOp::autocontrast());
  }
};

FLOWRUN_STAGE("autocontrast", Autocontrast)
