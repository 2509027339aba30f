#include <algorithm>
#include <flowrun/stage.hpp>

#include "plugins/augment/filter_choice.hpp"
#include "plugins/augment/target_size.hpp"

struct Resize {
  flowrun::augment::TargetSize target;
  flowrun::augment::BatchSizes sizes;
  std::optional<int> shorter_side;
  std::optional<int> longer_side;
  flowrun::augment::FilterChoice filter;

  void describe(flowrun::Schema& schema) {
    schema.summary("Stretch or shrink the image, antialiased.").needs(flowrun::Meaning::image);
    schema.example("size = 64");
    target.add_to(schema);
    schema
        .param("shorter_side", shorter_side,
               "In place of `size`: keep the aspect, and give the shorter side this length.")
        .between(1, flowrun::augment::TargetSize::longest);
    schema.param("longer_side", longer_side, "The same for the longer side.")
        .between(1, flowrun::augment::TargetSize::longest);
    sizes.add_to(schema);
    filter.add_to(schema);
  }

  void setup(flowrun::Setup& setup) const {
    const std::array ways{target.get().has_value(), shorter_side.has_value(), longer_side.has_value(),
                          !sizes.sides.empty()};
    if (std::ranges::count(ways, true) != 1) {
      throw flowrun::Refusal(
          "resize needs one size\n  set `size`, or `width` and `height`, or `shorter_side`, `longer_side` or `sizes`");
    }
    target.announce(setup);
  }

  void apply(flowrun::Sample& sample, flowrun::Random& /*random*/) const {
    const flowrun::Size old = sample.size();
    flowrun::Size size = target.get().value_or(old);
    if (shorter_side) size = flowrun::augment::scaled(old, double(*shorter_side) / std::min(old.width, old.height));
    if (longer_side) size = flowrun::augment::scaled(old, double(*longer_side) / std::max(old.width, old.height));
    if (!sizes.sides.empty()) size = sizes.draw(sample);
    flowrun::augment::stretch(sample, size, filter.get());
  }
};

FLOWRUN_STAGE("resize", Resize)
