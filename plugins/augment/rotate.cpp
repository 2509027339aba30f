#include <cmath>
#include <flowrun/stage.hpp>

#include "plugins/augment/filter_choice.hpp"
#include "plugins/augment/target_size.hpp"

struct Rotate {
  double probability = 0.5;
  flowrun::Range degrees{-10, 10};
  bool fit = false;
  std::optional<flowrun::Color> fill;
  flowrun::augment::FilterChoice filter;

  void describe(flowrun::Schema& schema) {
    schema.summary("Turn the image about its centre. A box becomes the upright box around its turned corners.")
        .needs(flowrun::Meaning::image);
    schema.param("probability", probability, "Chance of a turn.").between(0, 1);
    schema.param("degrees", degrees, "Counter-clockwise.").between(-360, 360);
    schema.param("fit", fit, "Change the canvas to hold the whole turned image.");
    schema.param("fill", fill, "The colour of the corners. The normalising mean if not set.").between(0, 255);
    filter.add_to(schema);
  }

  void setup(flowrun::Setup& setup) const {
    flowrun::augment::warn_of_fill(setup, fill.has_value());
    if (probability > 0) flowrun::augment::warn_of_targets(setup);
    if (fit) flowrun::augment::TargetSize::announce_varying_raster(setup);
  }

  void apply(flowrun::Sample& sample, flowrun::Random& random) const {
    if (!random.chance(probability)) return;
    const auto [width, height] = sample.size();
    const flowrun::Affine turn = flowrun::Affine::rotation(random.uniform(degrees), {width / 2.0, height / 2.0});
    flowrun::Size canvas{width, height};
    if (fit) {
      canvas = {int(std::ceil(width * std::abs(turn.xx) + height * std::abs(turn.xy))),
                int(std::ceil(width * std::abs(turn.yx) + height * std::abs(turn.yy)))};
    }
    sample.warp(turn.then(flowrun::Affine::shift((canvas.width - width) / 2.0, (canvas.height - height) / 2.0)), canvas,
                fill, filter.get());
  }
};

FLOWRUN_STAGE("rotate", Rotate)
