#include <flowrun/stage.hpp>

struct Equalize {
  double probability = 0.5;

  void describe(flowrun::Schema& schema) {
    schema.summary("Flatten each channel's histogram. It costs least after `resize`.")
        .needs(flowrun::Meaning::image)
        .keeps_geometry();
    schema.param("probability", probability, "Chance of doing so.").between(0, 1);
  }

  void apply(flowrun::Sample& sample, flowrun::Random& random) const {
    if (random.chance(probability)) sample.recolor(flowrun::ColorOp::equalize());
  }
};

FLOWRUN_STAGE("equalize", Equalize)
