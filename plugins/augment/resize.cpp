#include <algorithm>
#include <cmath>
#include <flowrun/stage.hpp>

#include "plugins/augment/target_size.hpp"

struct Resize {
  flowrun::augment::TargetSize target;
  std::optional<int> shorter_side;

  void describe(flowrun::Schema& schema) {
    schema.summary("Stretch or shrink the image, antialiased.").needs(flowrun::Meaning::image);
    schema.example("size = 64");
    target.add_to(schema);
    schema
        .param("shorter_side", shorter_side,
               "In place of `size`: keep the aspect, and give the shorter side this length.")
        .between(1, flowrun::augment::TargetSize::longest);
  }

  void setup(flowrun::Setup& setup) const {
    if (target.get().has_value() == shorter_side.has_value()) {
      throw flowrun::Refusal("resize needs one size\n  set `size`, or `width` and `height`, or `shorter_side`");
    }
    target.announce(setup);
  }

  void apply(flowrun::Sample& sample, flowrun::Random& /*random*/) const {
    const auto [width, height] = sample.size();
    const double factor = double(shorter_side.value_or(0)) / std::min(width, height);
    const flowrun::Size size =
        target.get().value_or(flowrun::Size{int(std::lround(width * factor)), int(std::lround(height * factor))});
    sample.warp(flowrun::Affine::scale(double(size.width) / width, double(size.height) / height), size);
  }
};

FLOWRUN_STAGE("resize", Resize)
