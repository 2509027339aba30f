#include <flowrun/stage.hpp>

#include "plugins/augment/filter_choice.hpp"
#include "plugins/augment/operations.hpp"
#include "plugins/augment/raster_checks.hpp"

struct TrivialAugment {
  double probability = 1;
  int bins = 31;
  std::optional<flowrun::Color> fill;
  flowrun::augment::FilterChoice filter;

  void describe(flowrun::Schema& schema) {
    schema
        .summary(
            "Apply one random operation at a random magnitude (Müller and Hutter, 2021), as torchvision's "
            "`TrivialAugmentWide` does. It belongs after `resize`.")
        .needs(flowrun::Meaning::image);
    schema.param("probability", probability, "Chance of drawing an operation.").between(0, 1);
    schema.param("bins", bins, "The number of magnitudes.").between(2, 1000);
    schema.param("fill", fill, "For what a moved image does not cover. The normalising mean if not set.")
        .between(0, 255);
    filter.add_to(schema);
  }

  static void setup(flowrun::Setup& setup) {
    flowrun::augment::refuse_raster(setup);
    flowrun::augment::warn_of_targets(setup);
  }

  void apply(flowrun::Sample& sample, flowrun::Random& random) const {
    if (!random.chance(probability)) return;
    const double strength = double(random.integer(0, bins - 1)) / (bins - 1);
    carry_out(flowrun::augment::draw_as_torchvision(strength, {0.99, 32, 32, 135, 0.99, 6}, random), sample, fill,
              filter.get());
  }
};

FLOWRUN_STAGE("trivial_augment", TrivialAugment)
