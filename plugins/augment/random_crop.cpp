#include <algorithm>
#include <cmath>
#include <flowrun/stage.hpp>

#include "plugins/augment/target_size.hpp"

struct RandomCrop {
  static constexpr flowrun::Range usual_area{0.08, 1};
  static constexpr flowrun::Range usual_aspect{0.75, 1.333};

  double probability = 1;
  flowrun::Range area = usual_area;
  flowrun::Range aspect = usual_aspect;
  flowrun::augment::TargetSize target;
  std::optional<flowrun::Color> fill;
  bool like_torchvision = false;

  void describe(flowrun::Schema& schema) {
    schema
        .summary(
            "Cut out a random part of the image. It has a random area and aspect, as in the ImageNet recipe, or else a "
            "fixed size. Boxes are clipped, and go once nothing is left of them.")
        .needs(flowrun::Meaning::image);
    schema.param("probability", probability, "Chance of a crop.").between(0, 1);
    schema.param("area", area, "As a share of the image's.").above(0).at_most(1);
    schema.param("aspect", aspect, "Width over height.").between(0.001, 1000);
    target.add_to(schema);
    schema.param("fill", fill, "Pads an image that is smaller than a fixed size. The normalising mean if not set.")
        .between(0, 255);
    schema.param("like_torchvision", like_torchvision, "Round a side that ends in half a pixel to even, not up.");
  }

  void setup(flowrun::Setup& setup) const {
    if (target.get() && (area != usual_area || aspect != usual_aspect)) {
      throw flowrun::Refusal(
          "a crop of a fixed size has no `area` or `aspect`\n  remove them, or move the size to a `resize` after it");
    }
    flowrun::augment::warn_of_fill(setup, fill.has_value());
    if (probability > 0) flowrun::augment::warn_of_targets(setup);
    const bool may_differ = probability < 1 && flowrun::augment::TargetSize::known(setup) != target.get();
    target.announce(setup);
    if (may_differ) flowrun::augment::TargetSize::announce_varying_raster(setup);
  }

  void apply(flowrun::Sample& sample, flowrun::Random& random) const {
    if (!random.chance(probability)) return;
    const flowrun::Size whole = sample.size();
    const auto place = [&](flowrun::Size size) {
      const auto offset = [&](int room) { return random.integer(std::min(room, 0), std::max(room, 0)); };
      const int left = offset(whole.width - size.width);
      sample.warp(flowrun::Affine::shift(-left, -offset(whole.height - size.height)), size, fill);
    };
    if (const std::optional<flowrun::Size> fixed = target.get()) return place(*fixed);

    constexpr int tries = 10;
    for (int attempt = 0; attempt < tries; ++attempt) {
      const double pixels = double(whole.width) * whole.height * random.uniform(area);
      const double ratio = random.log_uniform(aspect);
      const flowrun::Size size{int(std::lround(std::sqrt(pixels * ratio))),
                               int(std::lround(std::sqrt(pixels / ratio)))};
      if (size.width >= 1 && size.height >= 1 && size.width <= whole.width && size.height <= whole.height) {
        return place(size);
      }
    }
    // The largest middle part whose aspect is allowed.
    const auto side = [&](double length, double most) {
      return int(std::clamp(like_torchvision ? std::rint(length) : std::round(length), 1.0, most));
    };
    const flowrun::Size size{side(whole.height * aspect.high, whole.width),
                             side(whole.width / aspect.low, whole.height)};
    sample.crop((whole.width - size.width) / 2, (whole.height - size.height) / 2, size);
  }
};

FLOWRUN_STAGE("random_crop", RandomCrop)
