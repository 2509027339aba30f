#include "runtime/commands/init/detector_recipe.hpp"

#include <algorithm>
#include <cmath>

#include "formats/formatted.hpp"
#include "formats/text.hpp"

namespace flowrun::runtime {
namespace {

constexpr double finest_stride = 8;  // in pixels, of the usual detectors' maps

struct DetectorLimits {
  int least_size;
  int most_size;
  std::int64_t batch;
  bool is_pretrained;
};

// Large enough for small boxes to span three cells, but enlarging a photo adds nothing to it.
int image_size_for(const BoxSurvey& boxes, const DetectorLimits& limits) {
  constexpr double coarsest_stride = 32;
  const double wanted = std::min(3 * finest_stride / boxes.small_box, boxes.image_side);
  return std::clamp(int(coarsest_stride * std::ceil(wanted / coarsest_stride)), limits.least_size, limits.most_size);
}

// A small set needs its steps however few its images are, and a large one gets the 12 epochs that are usual on COCO.
std::int64_t epochs_for(std::int64_t images, std::int64_t steps_per_epoch, bool is_pretrained) {
  const std::int64_t for_the_steps = (600 + steps_per_epoch - 1) / steps_per_epoch;
  if (!is_pretrained) return std::max<std::int64_t>(20, for_the_steps);
  return images >= 10'000 ? 12 : std::clamp<std::int64_t>(for_the_steps, 20, 100);
}

Recipe detector_recipe(const Circumstances& given, const DetectorLimits& limits) {
  Recipe recipe{.graph = "ssd_voc"};
  const int size = image_size_for(given.boxes, limits);
  const std::int64_t steps_per_epoch = std::max<std::int64_t>(1, (given.images + limits.batch - 1) / limits.batch);
  const std::int64_t epochs = epochs_for(given.images, steps_per_epoch, limits.is_pretrained);
  const std::int64_t warmup = std::min<std::int64_t>(500, epochs * steps_per_epoch / 12);
  recipe.vars.entry("size") = size;
  recipe.changes = Value::table({{"run.epochs", epochs},
                                 {"train.batcher.size", limits.batch},
                                 {"val.batcher.size", limits.batch},
                                 {"train.trainer.schedule.warmup", formatted("{} steps", warmup)},
                                 {"val.evaluator.every", counted((epochs + 4) / 5, "epoch")}});
  // Close crops teach little in a short training.
  if (limits.is_pretrained) recipe.changes.entry("train.iou_crop.scale") = Value::list({0.5, 1.0});
  if (given.boxes.boxes_per_image == 0) return recipe;
  const double pixels = given.boxes.small_box * size;
  recipe.notes.push_back(formatted("at {} pixels, 19 boxes in 20 measure {:.0f} or more", size, std::floor(pixels)));
  if (pixels < 2 * finest_stride) {
    recipe.notes.back() += "; for smaller ones, raise `size` or cut the photos into tiles";
  }
  return recipe;
}

// A stem that has learnt ImageNet's edges has nothing to gain, and freezing it saves its backward pass.
void add_pretrained_backbone(Recipe& recipe, const std::string& backbone) {
  const bool is_vgg = backbone == "vgg16";  // which has no BatchNorm, and so needs lower rates
  recipe.fetches_weights = true;
  recipe.vars.entry("weights") = formatted("hf:timm/{}.{}_in1k", backbone, is_vgg ? "tv" : "a1");
  recipe.changes.entry("train.trainer.weights") = "${weights}";
  recipe.changes.entry("train.trainer.freeze") =
      is_vgg ? Value::list({"backbone.features.[0257]"})
             : Value::list({"backbone.conv1", "backbone.bn1", "backbone.layer1"});
  recipe.changes.entry("train.trainer.optimizer") =
      is_vgg ? Value::table({{"learning_rate", 1e-4}})
             : Value::table({{"learning_rate", 1e-3}, {"learning_rates", Value::table({{"backbone.layer?", 5e-4}})}});
  recipe.changes.entry("train.trainer.clip_norm") = 10;
}

}  // namespace

Recipe ssd_recipe(const Circumstances& given, std::string backbone) {
  if (backbone.empty()) {
    const double objects = given.boxes.boxes_per_image * double(given.images);
    backbone = given.on_gpu && objects >= 5'000 ? "resnet50" : "resnet18";
  }
  // The hub has no SqueezeNet.
  const bool is_pretrained = backbone != "small" && backbone != "squeezenet";
  const int least_on_cpu = is_pretrained ? 224 : 256;
  Recipe recipe =
      detector_recipe(given, given.on_gpu ? DetectorLimits{320, 640, 16, is_pretrained}
                                          : DetectorLimits{least_on_cpu, 512, is_pretrained ? 8 : 16, is_pretrained});
  recipe.model = backbone;
  recipe.changes.entry("train.trainer.model.backbone") = backbone;
  if (is_pretrained) add_pretrained_backbone(recipe, backbone);
  if (backbone == "squeezenet") recipe.changes.entry("train.trainer.optimizer.learning_rate") = 1e-3;
  recipe.notes.insert(recipe.notes.begin(),
                      formatted("the model is SSD on the backbone {}, {}", backbone,
                                is_pretrained ? "pretrained on ImageNet" : "from random weights"));

  // Priors much smaller than their cells would leave gaps between them.
  const double smallest = std::max(given.boxes.small_box * 0.8, 1.5 * finest_stride / recipe.vars["size"].real());
  if (constexpr double in_the_paper = 0.1; smallest < in_the_paper) {
    recipe.changes.entry("train.trainer.model.priors.smallest") = std::round(1000 * smallest) / 1000;
  }
  return recipe;
}

// The published ones were trained on 800 pixels, and take a gigabyte or more for each such image.
Recipe pytorch_detector_recipe(const Circumstances& given) {
  return detector_recipe(given, given.on_gpu ? DetectorLimits{640, 800, 4, true} : DetectorLimits{384, 512, 4, true});
}

}  // namespace flowrun::runtime
