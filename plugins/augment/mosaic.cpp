#include <algorithm>
#include <flowrun/stage.hpp>
#include <span>

#include "plugins/augment/target_size.hpp"

struct Mosaic {
  static constexpr flowrun::Color usual_fill{{114, 114, 114}};

  double probability = 1;
  flowrun::augment::TargetSize target;
  flowrun::Range center{0.25, 0.75};
  flowrun::Color fill = usual_fill;

  void describe(flowrun::Schema& schema) {
    schema
        .summary(
            "Lay the image and three others around a random point of a canvas (Bochkovskiy et al., 2020). The others "
            "are "
            "drawn from the whole data set, and pass the stages before this one. None is scaled, and boxes are clipped "
            "to the canvas.")
        .needs(flowrun::Meaning::image);
    schema.example("size = 64");
    schema.param("probability", probability, "Chance of a mosaic. Otherwise the image stays as it is.").between(0, 1);
    target.add_to(schema);
    schema.param("center", center, "Where the four meet, as a share of each side of the canvas.").between(0, 1);
    schema.param("fill", fill, "The canvas's colour.").between(0, 255);
  }

  void setup(flowrun::Setup& setup) const {
    const std::optional<flowrun::Size> size = target.get();
    if (!size) {
      throw flowrun::Refusal("mosaic needs the size of its canvas\n  set `size`, usually to twice the model's");
    }
    flowrun::augment::warn_of_fill(setup, fill != usual_fill);
    if (probability > 0) flowrun::augment::warn_of_targets(setup);
    // A size is promised only if an image has it with or without a mosaic.
    if (flowrun::augment::TargetSize::known(setup) != size) flowrun::augment::TargetSize::announce(setup, std::nullopt);
  }

  int partners(flowrun::Random& random) const { return random.chance(probability) ? 3 : 0; }

  // A partner that could not be read leaves its corner empty.
  void apply_with_partners(flowrun::Sample& sample, std::span<flowrun::Sample> others, flowrun::Random& random) const {
    if (others.empty() && probability < 1) return;
    if (const auto labels = sample.find(flowrun::Meaning::labels); labels && labels->shape.rank() == 0) {
      throw flowrun::Refusal("its label is for the whole image, so it would not fit a mosaic\n  use `cutmix` instead");
    }
    const flowrun::Size canvas = target.get().value_or(flowrun::Size{});
    const auto x = int(canvas.width * random.uniform(center));
    const auto y = int(canvas.height * random.uniform(center));
    const auto corner_of = [&](const flowrun::Sample& image, std::size_t corner) {
      return std::pair(corner % 2 == 0 ? x - image.width() : x, corner % 4 < 2 ? y - image.height() : y);
    };
    const auto own = random.integer<std::size_t>(0, 3);
    const auto [left, top] = corner_of(sample, own);
    sample.warp(flowrun::Affine::shift(left, top), canvas, fill);
    for (std::size_t i = 0; i < others.size(); ++i) {
      const auto [other_left, other_top] = corner_of(others[i], own + 1 + i);
      sample.paste(others[i], other_left, other_top);
    }
  }
};

FLOWRUN_STAGE("mosaic", Mosaic)
