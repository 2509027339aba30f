#include <flowrun/stage.hpp>

#include "plugins/augment/level_tables.hpp"

struct Solarize {
  double probability = 0.5;
  flowrun::Range threshold{128, 128};

  void describe(flowrun::Schema& schema) {
    schema.summary("Invert the levels from a threshold up.").needs(flowrun::Meaning::image).keeps_geometry();
    schema.param("probability", probability, "Chance of doing so.").between(0, 1);
    schema.param("threshold", threshold, "In levels of 255. 0 inverts all.").between(0, 256);
  }

  void apply(flowrun::Sample& sample, flowrun::Random& random) const {
    if (random.chance(probability)) sample.recolor(flowrun::augment::solarized(random.uniform(threshold)));
  }
};

FLOWRUN_STAGE("solarize", Solarize)
