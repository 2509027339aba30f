#include <algorithm>
#include <array>
#include <flowrun/stage.hpp>

struct TorchvisionJitter {
  double probability = 1;
  std::vector<double> brightness{0};
  std::vector<double> contrast{0};
  std::vector<double> saturation{0};
  std::vector<double> hue{0};
  std::array<flowrun::Range, 4> ranges;

  void describe(flowrun::Schema& schema) {
    schema
        .summary(
            "Change brightness, contrast, saturation and hue in a random order, as torchvision's `ColorJitter` does. "
            "Each "
            "takes a [low, high], or one number for the most change either way. `contrast` costs least after `resize`.")
        .needs(flowrun::Meaning::image)
        .keeps_geometry();
    schema.example("brightness = 0.4\ncontrast = 0.4\nsaturation = 0.4\nhue = 0.1");
    schema.param("probability", probability, "Chance of any change.").between(0, 1);
    schema.param("brightness", brightness, "A factor for all levels.").between(0, 100);
    schema.param("contrast", contrast, "A factor for the distance from the image's mean grey.").between(0, 100);
    schema.param("saturation", saturation, "A factor for each pixel's distance from its own grey.").between(0, 100);
    schema.param("hue", hue, "The share of a full turn to add to the H of HSV.").between(-0.5, 0.5);
  }

  static flowrun::Range range_of(const std::string& name, const std::vector<double>& given, double neutral) {
    if (given.size() == 2 && given[0] <= given[1]) return {given[0], given[1]};
    if (given.size() != 1 || given[0] < 0) {
      throw flowrun::Refusal("`" + name + "` is no range\n  give it [low, high], or one number from 0 up");
    }
    return {neutral > 0 ? std::max(0.0, neutral - given[0]) : -given[0], neutral + given[0]};
  }

  void setup(flowrun::Setup& /*setup*/) {
    ranges = {range_of("brightness", brightness, 1), range_of("contrast", contrast, 1),
              range_of("saturation", saturation, 1), range_of("hue", hue, 0)};
  }

  void apply(flowrun::Sample& sample, flowrun::Random& random) const {
    using flowrun::ColorOp;
    if (!random.chance(probability)) return;
    std::array<std::size_t, 4> order{0, 1, 2, 3};
    for (std::size_t i = 0; i < order.size(); ++i) {
      std::swap(order[i], order[random.integer(i, order.size() - 1)]);
      const double amount = random.uniform(ranges[order[i]]);
      if (amount == (order[i] == 3 ? 0 : 1)) continue;
      sample.recolor(std::array{ColorOp::linear(amount, 0), ColorOp::contrast(amount), ColorOp::colorfulness(amount),
                                ColorOp::hue(360 * amount)}[order[i]]);
    }
  }
};

FLOWRUN_STAGE("torchvision_jitter", TorchvisionJitter)
