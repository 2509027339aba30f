#include <flowrun/stage.hpp>

#include "plugins/augment/target_size.hpp"

struct Expand {
  double probability = 0.5;
  double max_ratio = 4;
  std::optional<flowrun::Color> fill;

  void describe(flowrun::Schema& schema) {
    schema.summary("Place the image somewhere on a larger canvas, so that its objects come out smaller.")
        .needs(flowrun::Meaning::image);
    schema.param("probability", probability, "Chance of expanding.").between(0, 1);
    schema.param("max_ratio", max_ratio, "The canvas's sides are up to this many times the image's.").between(1, 16);
    schema.param("fill", fill, "The canvas's colour. The normalising mean if not set.").between(0, 255);
  }

  void setup(flowrun::Setup& setup) const {
    flowrun::augment::warn_of_fill(setup, fill.has_value());
    if (probability > 0) flowrun::augment::warn_of_targets(setup);
    flowrun::augment::TargetSize::announce_varying_raster(setup);
  }

  void apply(flowrun::Sample& sample, flowrun::Random& random) const {
    if (!random.chance(probability)) return;
    const auto [width, height] = sample.size();
    const double ratio = random.uniform(1, max_ratio);
    const flowrun::Size canvas{int(width * ratio), int(height * ratio)};
    const int left = random.integer(0, canvas.width - width);
    const int top = random.integer(0, canvas.height - height);
    sample.warp(flowrun::Affine::shift(left, top), canvas, fill);
  }
};

FLOWRUN_STAGE("expand", Expand)
