#include <flowrun/stage.hpp>

#include "plugins/augment/level_tables.hpp"

struct Posterize {
  double probability = 0.5;
  int bits = 4;

  void describe(flowrun::Schema& schema) {
    schema.summary("Keep only the highest bits of each level.").needs(flowrun::Meaning::image).keeps_geometry();
    schema.param("probability", probability, "Chance of doing so.").between(0, 1);
    schema.param("bits", bits, "The bits to keep.").between(0, 8);
  }

  void apply(flowrun::Sample& sample, flowrun::Random& random) const {
    if (random.chance(probability)) sample.recolor(flowrun::augment::posterized(bits));
  }
};

FLOWRUN_STAGE("posterize", Posterize)
