#include <algorithm>
#include <flowrun/stage.hpp>

#include "plugins/augment/filter_choice.hpp"
#include "plugins/augment/target_size.hpp"

struct Letterbox {
  static constexpr flowrun::Color usual_fill{{114, 114, 114}};

  flowrun::augment::TargetSize target;
  flowrun::augment::BatchSizes sizes;
  bool enlarge = true;
  bool center = true;
  flowrun::Color fill = usual_fill;
  flowrun::augment::FilterChoice filter;

  void describe(flowrun::Schema& schema) {
    schema.summary("Fit the image into a size with its aspect kept, and pad the rest.").needs(flowrun::Meaning::image);
    schema.example("size = 64");
    target.add_to(schema);
    sizes.add_to(schema);
    schema.param("enlarge", enlarge, "Whether a smaller image grows to fit.");
    schema.param("center", center, "Pad both sides alike. Otherwise the image lies at the top left.");
    schema.param("fill", fill, "The colour of the padding.").between(0, 255);
    filter.add_to(schema);
  }

  void setup(flowrun::Setup& setup) const {
    if (target.get().has_value() != sizes.sides.empty()) {
      throw flowrun::Refusal("letterbox needs one size\n  set `size`, or `width` and `height`, or `sizes`");
    }
    flowrun::augment::warn_of_fill(setup, fill != usual_fill);
    flowrun::augment::TargetSize::announce(setup, target.get(), fill);
  }

  void apply(flowrun::Sample& sample, flowrun::Random& /*random*/) const {
    const flowrun::Size old = sample.size();
    const flowrun::Size size = sizes.sides.empty() ? target.get().value_or(old) : sizes.draw(sample);
    const double factor = std::min(double(size.width) / old.width, double(size.height) / old.height);
    const flowrun::Size inner = flowrun::augment::scaled(old, enlarge ? factor : std::min(1.0, factor));
    flowrun::augment::stretch(sample, inner, filter.get());
    const int left = center ? (size.width - inner.width) / 2 : 0;
    const int top = center ? (size.height - inner.height) / 2 : 0;
    sample.warp(flowrun::Affine::shift(left, top), size, fill);
  }
};

FLOWRUN_STAGE("letterbox", Letterbox)
