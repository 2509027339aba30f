#include <algorithm>
#include <flowrun/stage.hpp>

#include "plugins/augment/filter_choice.hpp"
#include "plugins/augment/target_size.hpp"

struct Resize {
  flowrun::augment::TargetSize target;
  flowrun::augment::BatchSizes sizes;
  std::optional<int> shorter_side;
  std::optional<int> longer_side;
  std::optional<int> max_side;
  std::optional<flowrun::Range> scale;
  bool like_torchvision = false;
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
    schema.param("max_side", max_side, "With `shorter_side`: shrink the image further if its longer side exceeds this.")
        .between(1, flowrun::augment::TargetSize::longest);
    schema.param("scale", scale, "A random factor for both sides: alone, or after `shorter_side` or `longer_side`.")
        .between(0.01, 100);
    schema.param("like_torchvision", like_torchvision, "Round the side that follows from the aspect down.");
    sizes.add_to(schema);
    filter.add_to(schema);
  }

  void setup(flowrun::Setup& setup) const {
    const std::array ways{target.get().has_value(), shorter_side.has_value(), longer_side.has_value(),
                          !sizes.sides.empty()};
    if (const auto given = std::ranges::count(ways, true); given > 1 || (given == 0 && !scale)) {
      throw flowrun::Refusal(
          "resize needs one size\n  set `size`, or `width` and `height`, or `shorter_side`, `longer_side`, `sizes` or "
          "`scale`");
    }
    if (scale && (target.get() || !sizes.sides.empty())) {
      throw flowrun::Refusal(
          "with `scale`, the result has no fixed size\n  set `shorter_side` instead, and give the size to a "
          "`random_crop` after it");
    }
    if (max_side && !shorter_side) throw flowrun::Refusal("`max_side` needs `shorter_side`\n  set that, or remove it");
    target.announce(setup);
  }

  // Keeps the aspect, while a side of the length `from` gets the length `to`.
  flowrun::Size scaled(flowrun::Size size, int from, int to) const {
    if (!like_torchvision) return flowrun::augment::scaled(size, double(to) / from);
    const auto side = [&](std::int64_t length) { return std::max(1, int(length * to / from)); };
    return {side(size.width), side(size.height)};
  }

  void apply(flowrun::Sample& sample, flowrun::Random& random) const {
    const flowrun::Size old = sample.size();
    flowrun::Size size = target.get().value_or(old);
    if (shorter_side) size = scaled(old, std::min(old.width, old.height), *shorter_side);
    if (longer_side) size = scaled(old, std::max(old.width, old.height), *longer_side);
    if (scale) size = flowrun::augment::scaled(size, random.uniform(*scale));
    if (const int longer = std::max(size.width, size.height); max_side && longer > *max_side) {
      size = scaled(size, longer, *max_side);
    }
    if (!sizes.sides.empty()) size = sizes.draw(sample);
    flowrun::augment::stretch(sample, size, filter.get());
  }
};

FLOWRUN_STAGE("resize", Resize)
