#include <algorithm>

#include "plugins/augment/mixing.hpp"

struct Cutmix {
  static constexpr double usual_alpha = 1;
  static constexpr const char* summary =
      "Swap a rectangle between neighbours in a batch, and mix their labels by its area (Yun et al., 2019). It belongs "
      "after `resize`.";

  static double blend(flowrun::Sample& first, flowrun::Sample& second, double share, flowrun::Random& random) {
    const auto stretch = [&](int side) {
      const auto half = int(side * std::sqrt(share) / 2);
      const int middle = random.integer(0, side - 1);
      return std::pair(std::max(0, middle - half), std::min(side, middle + half));
    };
    const auto [width, height] = first.size();
    const auto [top, bottom] = stretch(height);
    const auto [left, right] = stretch(width);
    if (top == bottom || left == right) return 0;
    std::array patches{first.copy(), second.copy()};
    for (flowrun::Sample& patch : patches) patch.crop(left, top, {right - left, bottom - top});
    first.paste_only("image", patches[1], left, top);
    second.paste_only("image", patches[0], left, top);
    return double(bottom - top) * (right - left) / (double(width) * height);
  }
};

FLOWRUN_STAGE("cutmix", flowrun::augment::Mixing<Cutmix>)
