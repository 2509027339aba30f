#include <flowrun/stage.hpp>

struct ColorJitter {
  static constexpr flowrun::Range unchanged{1, 1};

  double probability = 0.5;
  double brightness = 0;
  flowrun::Range contrast = unchanged;
  flowrun::Range saturation = unchanged;
  double hue = 0;
  flowrun::Range value = unchanged;

  void describe(flowrun::Schema& schema) {
    schema
        .summary(
            "Change brightness, contrast, saturation, hue and value at random, as the recipes of SSD and YOLO do. They "
            "act in this order. `torchvision_jitter` has the definitions of torchvision.")
        .needs(flowrun::Meaning::image)
        .keeps_geometry();
    schema.example("brightness = 32\ncontrast = [0.5, 1.5]\nsaturation = [0.5, 1.5]\nhue = 18");
    schema.param("probability", probability, "Chance of each of the five.").between(0, 1);
    schema.param("brightness", brightness, "The most levels to add or take away.").between(0, 255);
    schema.param("contrast", contrast, "A factor for all levels.").between(0, 100);
    schema.param("saturation", saturation, "A factor for the S of HSV.").between(0, 100);
    schema.param("hue", hue, "The most degrees to turn the H of HSV, either way.").between(0, 180);
    schema.param("value", value, "A factor for the V of HSV.").between(0, 100);
  }

  void apply(flowrun::Sample& sample, flowrun::Random& random) const {
    using flowrun::ColorOp;
    if (brightness > 0 && random.chance(probability)) {
      sample.recolor(ColorOp::linear(1, random.uniform(-brightness, brightness)));
    }
    if (contrast != unchanged && random.chance(probability)) {
      sample.recolor(ColorOp::linear(random.uniform(contrast), 0));
    }
    if (saturation != unchanged && random.chance(probability)) {
      sample.recolor(ColorOp::saturation(random.uniform(saturation)));
    }
    if (hue > 0 && random.chance(probability)) sample.recolor(ColorOp::hue(random.uniform(-hue, hue)));
    if (value != unchanged && random.chance(probability)) sample.recolor(ColorOp::value(random.uniform(value)));
  }
};

FLOWRUN_STAGE("color_jitter", ColorJitter)
