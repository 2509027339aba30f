#include <algorithm>
#include <flowrun/stage.hpp>

#include "plugins/augment/filter_choice.hpp"
#include "plugins/augment/operations.hpp"
#include "plugins/augment/raster_checks.hpp"

struct RandAugment {
  std::string policy = "timm";
  int operations = 2;
  double magnitude = 9;
  std::optional<double> probability;
  std::optional<double> magnitude_std;
  std::optional<bool> increasing;
  std::optional<flowrun::Color> fill;
  flowrun::augment::FilterChoice filter;

  void describe(flowrun::Schema& schema) {
    schema
        .summary(
            "Apply some random operations at one magnitude (Cubuk et al., 2020). It belongs after `resize`, where its "
            "references have it.")
        .needs(flowrun::Meaning::image);
    schema.param("policy", policy, "Whose operations and magnitudes to take.").one_of({"timm", "torchvision"});
    schema.param("operations", operations, "How many to draw: the n of the paper.").between(0, 16);
    schema.param("magnitude", magnitude, "The m of the paper: up to 10 for timm, and up to 30 for torchvision.")
        .between(0, 30);
    schema
        .param("probability", probability,
               "Chance that a drawn operation is applied. If not set, 0.5 for timm and 1 for torchvision.")
        .between(0, 1);
    schema
        .param("magnitude_std", magnitude_std,
               "For timm: its `mstd`, the deviation of a normal draw around the magnitude. 0 if not set.")
        .between(0, 100);
    schema.param("increasing", increasing,
                 "For timm: its `inc1`, which makes all operations stronger as the magnitude grows. False if not set.");
    schema.param("fill", fill, "For what a moved image does not cover. The normalising mean if not set.")
        .between(0, 255);
    filter.add_to(schema);
  }

  void setup(flowrun::Setup& setup) const {
    flowrun::augment::refuse_raster(setup);
    flowrun::augment::warn_of_targets(setup);
    if (policy == "timm" && magnitude > 10) {
      throw flowrun::Refusal(
          "timm's magnitude ends at 10\n  lower it, or set policy = \"torchvision\" for a scale up to 30");
    }
    if (policy != "timm" && (magnitude_std || increasing)) {
      throw flowrun::Refusal(
          "torchvision's policy has no `magnitude_std` or `increasing`\n  remove them, or set policy = \"timm\"");
    }
  }

  flowrun::augment::Choice draw(flowrun::Size size, flowrun::Random& random) const {
    if (policy == "timm") {
      const double drawn = std::clamp(magnitude + magnitude_std.value_or(0) * random.normal(), 0.0, 10.0);
      return flowrun::augment::draw_as_timm(drawn / 10, increasing.value_or(false), size, random);
    }
    constexpr double shift = 150.0 / 331;
    return flowrun::augment::draw_as_torchvision(magnitude / 30,
                                                 {0.3, shift * size.width, shift * size.height, 30, 0.9, 4}, random);
  }

  void apply(flowrun::Sample& sample, flowrun::Random& random) const {
    for (int i = 0; i < operations; ++i) {
      if (!random.chance(probability.value_or(policy == "timm" ? 0.5 : 1))) continue;
      carry_out(draw(sample.size(), random), sample, fill, filter.get());
    }
  }
};

FLOWRUN_STAGE("rand_augment", RandAugment)
