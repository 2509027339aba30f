#include <algorithm>
#include <flowrun/stage.hpp>

#include "plugins/augment/target_size.hpp"

struct Pad {
  std::vector<int> border{0};
  flowrun::augment::TargetSize least;
  int multiple_of = 1;
  bool center = false;
  std::optional<flowrun::Color> fill;

  void describe(flowrun::Schema& schema) {
    schema.summary("Add a border to the image. Then pad it to at least a size, and to a multiple of some number.")
        .needs(flowrun::Meaning::image);
    schema.example("border = 4");
    schema
        .param("border", border,
               "In pixels: one number, [left and right, top and bottom], or [left, top, right, bottom].")
        .between(0, flowrun::augment::TargetSize::longest);
    least.add_to(schema);
    schema.param("multiple_of", multiple_of, "Both sides become multiples of this.").between(1, 4096);
    schema.param("center", center,
                 "For the size and the multiple: pad both sides alike, and not only the right and the bottom.");
    schema.param("fill", fill, "The normalising mean if not set.").between(0, 255);
  }

  void setup(flowrun::Setup& setup) const {
    if (border.empty() || border.size() == 3 || border.size() > 4) {
      throw flowrun::Refusal("`border` has " + std::to_string(border.size()) + " numbers\n  give it 1, 2 or 4");
    }
    const flowrun::Size smallest = padded({1, 1});
    if (smallest == flowrun::Size{1, 1}) {
      throw flowrun::Refusal("pad would add nothing\n  set `border`, `size` or `multiple_of`");
    }
    flowrun::augment::warn_of_fill(setup, fill.has_value());
    const std::optional<flowrun::Size> known = flowrun::augment::TargetSize::known(setup);
    flowrun::augment::TargetSize::announce(setup, known ? std::optional(padded(*known)) : std::nullopt);
  }

  // 0 is the left, then come the top, the right and the bottom.
  int side(std::size_t number) const { return border[number % border.size()]; }

  flowrun::Size bordered(flowrun::Size size) const {
    return {size.width + side(0) + side(2), size.height + side(1) + side(3)};
  }

  flowrun::Size padded(flowrun::Size size) const {
    const auto grown = [&](int length, int wanted) {
      return (std::max(length, wanted) + multiple_of - 1) / multiple_of * multiple_of;
    };
    const flowrun::Size wanted = least.get().value_or(flowrun::Size{});
    return {grown(bordered(size).width, wanted.width), grown(bordered(size).height, wanted.height)};
  }

  void apply(flowrun::Sample& sample, flowrun::Random& /*random*/) const {
    const flowrun::Size inner = bordered(sample.size());
    const flowrun::Size size = padded(sample.size());
    const int left = side(0) + (center ? (size.width - inner.width) / 2 : 0);
    const int top = side(1) + (center ? (size.height - inner.height) / 2 : 0);
    sample.warp(flowrun::Affine::shift(left, top), size, fill);
  }
};

FLOWRUN_STAGE("pad", Pad)
