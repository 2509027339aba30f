#include <cmath>
#include <flowrun/stage.hpp>

#include "plugins/augment/target_size.hpp"

struct CenterCrop {
  flowrun::augment::TargetSize target;
  std::optional<flowrun::Color> fill;
  bool like_torchvision = false;
  flowrun::Size size;

  void describe(flowrun::Schema& schema) {
    schema.summary("Cut out the middle of the image.").needs(flowrun::Meaning::image);
    schema.example("size = 32");
    target.add_to(schema);
    schema.param("fill", fill, "Pads an image that is too small. The normalising mean if not set.").between(0, 255);
    schema.param("like_torchvision", like_torchvision, "Round an offset of half a pixel to the even side, not down.");
  }

  void setup(flowrun::Setup& setup) {
    const std::optional<flowrun::Size> given = target.get();
    if (!given) throw flowrun::Refusal("center_crop needs a size\n  set `size`, or `width` and `height`");
    size = *given;
    flowrun::augment::warn_of_fill(setup, fill.has_value());
    target.announce(setup);
  }

  int offset(int room) const { return like_torchvision && room > 0 ? int(std::rint(room / 2.0)) : room / 2; }

  void apply(flowrun::Sample& sample, flowrun::Random& /*random*/) const {
    const int left = offset(sample.width() - size.width);
    const int top = offset(sample.height() - size.height);
    sample.warp(flowrun::Affine::shift(-left, -top), size, fill);
  }
};

FLOWRUN_STAGE("center_crop", CenterCrop)
