#include <algorithm>
#include <flowrun/stage.hpp>

#include "plugins/augment/target_size.hpp"

struct IouCrop {
  double probability = 1;
  std::vector<double> min_iou{0, 0.1, 0.3, 0.5, 0.7, 0.9, 1};
  flowrun::Range scale{0.3, 1};
  flowrun::Range aspect{0.5, 2};
  int tries = 50;

  void describe(flowrun::Schema& schema) {
    schema
        .summary(
            "Crop around the objects, as the SSD paper does. The crop overlaps some box by a least IoU and holds some "
            "box's centre; boxes whose centre is outside go. If no try fits, the image stays whole.")
        .needs(flowrun::Meaning::image)
        .needs(flowrun::Meaning::boxes);
    schema.param("probability", probability, "Chance of trying at all.").between(0, 1);
    schema.param("min_iou", min_iou, "One is picked per image: 0 sets no condition, 1 keeps the whole image.")
        .between(0, 1);
    schema.param("scale", scale, "Each side of the crop, as a share of the image's.").above(0).at_most(1);
    schema.param("aspect", aspect, "Width over height of the crop.").above(0);
    schema.param("tries", tries, "Crops to try.").between(1, 10000);
  }

  void setup(flowrun::Setup& setup) const {
    flowrun::augment::TargetSize::announce_varying_raster(setup);
    if (min_iou.empty()) throw flowrun::Refusal("min_iou is empty\n  give it at least one number");
  }

  void apply(flowrun::Sample& sample, flowrun::Random& random) const {
    if (!random.chance(probability)) return;
    const double least = min_iou[random.integer<std::size_t>(0, min_iou.size() - 1)];
    if (least == 1) return;
    const auto [width, height] = sample.size();
    const std::span<const flowrun::Box> boxes = sample.boxes();
    for (int attempt = 0; attempt < tries; ++attempt) {
      const int crop_width = std::max(1, int(width * random.uniform(scale)));
      const int crop_height = std::max(1, int(height * random.uniform(scale)));
      if (crop_width < aspect.low * crop_height || crop_width > aspect.high * crop_height) continue;
      const int left = random.integer(0, width - crop_width);
      const int top = random.integer(0, height - crop_height);
      const flowrun::Box crop{float(left), float(top), float(left + crop_width), float(top + crop_height)};
      const auto centered_inside = [&](const flowrun::Box& box) {
        const flowrun::Point center = box.center();
        return center.x > crop.x0 && center.x < crop.x1 && center.y > crop.y0 && center.y < crop.y1;
      };
      const auto overlaps = [&](const flowrun::Box& box) { return flowrun::iou(box, crop) >= least; };
      const bool fits = boxes.empty()
                            ? least == 0
                            : std::ranges::any_of(boxes, overlaps) && std::ranges::any_of(boxes, centered_inside);
      if (!fits) continue;
      sample.keep_boxes(centered_inside);
      sample.crop(left, top, {crop_width, crop_height});
      return;
    }
  }
};

FLOWRUN_STAGE("iou_crop", IouCrop)
