#include <cmath>
#include <flowrun/stage.hpp>

struct RandomErase {
  double probability = 0.5;
  flowrun::Range area{0.02, 0.33};
  flowrun::Range aspect{0.3, 3.3};
  std::optional<flowrun::Color> fill;
  bool noise = false;
  bool like_torchvision = false;

  void describe(flowrun::Schema& schema) {
    schema.summary("Cover a random rectangle of the image. Boxes and labels stay.")
        .needs(flowrun::Meaning::image)
        .keeps_geometry();
    schema.param("probability", probability, "Chance of erasing.").between(0, 1);
    schema.param("area", area, "As a share of the image's.").above(0).at_most(1);
    schema.param("aspect", aspect, "Width over height.").between(0.001, 1000);
    schema.param("fill", fill, "The normalising mean if not set.").between(0, 255);
    schema.param("noise", noise, "Cover it with random levels instead.");
    schema.param("like_torchvision", like_torchvision, "Never cover the whole width or the whole height.");
  }

  void setup(flowrun::Setup& /*setup*/) const {
    if (noise && fill) throw flowrun::Refusal("both `noise` and `fill` are set\n  keep one of them");
  }

  void apply(flowrun::Sample& sample, flowrun::Random& random) const {
    if (!random.chance(probability)) return;
    const flowrun::Size whole = sample.size();
    const int spared = like_torchvision ? 1 : 0;
    constexpr int tries = 10;
    for (int attempt = 0; attempt < tries; ++attempt) {
      const double pixels = double(whole.width) * whole.height * random.uniform(area);
      const double ratio = random.log_uniform(aspect);
      const flowrun::Size size{int(std::lround(std::sqrt(pixels * ratio))),
                               int(std::lround(std::sqrt(pixels / ratio)))};
      if (size.width + spared <= whole.width && size.height + spared <= whole.height) {
        return erase(sample, size, random);
      }
    }
  }

  void erase(flowrun::Sample& sample, flowrun::Size size, flowrun::Random& random) const {
    const int left = random.integer(0, sample.width() - size.width);
    const int top = random.integer(0, sample.height() - size.height);
    if (!noise) return sample.cover(left, top, size, fill.value_or(sample.default_fill()));
    flowrun::SampleCopy patch = sample.copy();
    for (const flowrun::Field& field : sample.fields()) {
      if (field.meaning != flowrun::Meaning::image || size.width == 0 || size.height == 0) continue;
      for (std::uint8_t& level : patch.add<std::uint8_t>(field.name, field.meaning, {size.height, size.width, 3})) {
        level = std::uint8_t(random.integer(0, 255));
      }
      sample.paste_only(field.name, patch, left, top);
    }
  }
};

FLOWRUN_STAGE("random_erase", RandomErase)
