#include "plugins/augment/mixing.hpp"

struct Mixup {
  static constexpr double usual_alpha = 0.2;
  static constexpr const char* summary =
      "Blend neighbours in a batch, and their labels (Zhang et al., 2018). It belongs after `resize`.";

  static double blend(flowrun::Sample& first, flowrun::Sample& second, double share, flowrun::Random& /*random*/) {
    share = std::round(share * 0x1p16) * 0x1p-16;  // so that it and its complement are exact as floats
    const flowrun::SampleCopy before = first.copy();
    first.paste_only("image", second, 0, 0, share);
    second.paste_only("image", before, 0, 0, share);
    return share;
  }
};

FLOWRUN_STAGE("mixup", flowrun::augment::Mixing<Mixup>)
