#include <flowrun/stage.hpp>

struct Grayscale {
  double probability = 0.1;

  void describe(flowrun::Schema& schema) {
    schema.summary("Make the image grey, in all three channels: 0.299 R + 0.587 G + 0.114 B.")
        .needs(flowrun::Meaning::image)
        .keeps_geometry();
    schema.param("probability", probability, "Chance of doing so.").between(0, 1);
  }

  void apply(flowrun::Sample& sample, flowrun::Random& random) const {
    if (random.chance(probability)) sample.recolor(flowrun::ColorOp::colorfulness(0));
  }
};

FLOWRUN_STAGE("grayscale", Grayscale)
