#include <flowrun/stage.hpp>

#include "plugins/augment/target_size.hpp"

struct CenterCrop {
  flowrun::augment::TargetSize target;
  std::optional<flowrun::Color> fill;
  flowrun::Size size;

  void describe(flowrun::Schema& schema) {
    schema.summary("Cut out the middle of the image.").needs(flowrun::Meaning::image);
    schema.example("size = 32");
    target.add_to(schema);
    schema.param("fill", fill, "Pads an image that is too small. The normalising mean if not set.").between(0, 255);
  }

  void setup(flowrun::Setup& setup) {
    const std::optional<flowrun::Size> given = target.get();
    if (!given) throw flowrun::Refusal("center_crop needs a size\n  set `size`, or `width` and `height`");
    size = *given;
    target.announce(setup);
  }

  void apply(flowrun::Sample& sample, flowrun::Random& /*random*/) const {
    const int left = (sample.width() - size.width) / 2;
    const int top = (sample.height() - size.height) / 2;
    sample.warp(flowrun::Affine::shift(-left, -top), size, fill);
  }
};

FLOWRUN_STAGE("center_crop", CenterCrop)
