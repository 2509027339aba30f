// The model for a set of masks, and how to train it, by rules of thumb.
#pragma once

#include <algorithm>
#include <cmath>
#include <flowrun/contracts/recipe.hpp>
#include <flowrun/contracts/stream.hpp>

#include "formats/formatted.hpp"
#include "formats/text.hpp"

namespace flowrun::tasks {

struct SegmenterLimits {
  int least_size;
  int most_size;
  std::int64_t batch;
  std::int64_t least_steps;  // which a small set needs, however few its images are
  std::int64_t least_epochs;
};

// A mirror would turn a left lung into a right one that keeps its label.
inline bool has_sided_classes(const std::vector<std::string>& classes) {
  return std::ranges::any_of(classes, [](std::string name) {
    std::ranges::replace_if(name, [](unsigned char letter) { return std::isalpha(letter) == 0; }, ' ');
    const std::vector<std::string> words = split(lower(name), ' ');
    return std::ranges::count(words, "left") + std::ranges::count(words, "right") > 0;
  });
}

inline contract::Recipe segmenter_recipe(const contract::RecipeRequest& request) {
  contract::Recipe recipe{.learner = "segmenter",
                          .built_in = {"unet", "resnet18", "resnet50"},
                          .of_pytorch = {"torchvision:NAME", "FILE.py:FUNCTION"},
                          .graph = "segment"};
  const bool is_built_in = request.model.empty() || std::ranges::count(recipe.built_in, request.model) > 0;
  const bool is_published = request.model.starts_with("torchvision:");
  const bool is_pretrained = is_built_in ? request.pretrained : is_published;

  SegmenterLimits limits =
      request.on_gpu ? SegmenterLimits{128, 512, 16, 1500, 30} : SegmenterLimits{64, 256, 8, 300, 10};
  if (is_published) limits.least_size = 256;  // their logits have a stride of 8
  if (!is_pretrained) limits.least_steps *= 3;
  constexpr double coarsest_stride = 32;
  const Value& side = request.proposal["image_side"];
  const double image_side = side.is_number() ? side.real() : limits.most_size;
  const auto size = int(std::clamp<double>(coarsest_stride * std::ceil(image_side / coarsest_stride), limits.least_size,
                                           limits.most_size));
  const std::int64_t steps_per_epoch = std::max<std::int64_t>(1, (request.samples + limits.batch - 1) / limits.batch);
  const std::int64_t epochs =
      std::max(limits.least_epochs, (limits.least_steps + steps_per_epoch - 1) / steps_per_epoch);
  const std::int64_t warmup = std::min<std::int64_t>(500, epochs * steps_per_epoch / 12);
  recipe.vars.entry("size") = size;
  recipe.changes = Value::table({{"run.epochs", epochs},
                                 {"train.batcher.size", limits.batch},
                                 {"val.batcher.size", limits.batch},
                                 {"train.trainer.schedule.warmup", formatted("{} steps", warmup)},
                                 {"val.evaluator.every", counted((epochs + 4) / 5, "epoch")}});
  // DeepLab has a BatchNorm of one value for each image, and an epoch's last batch may be one image.
  if (is_published) recipe.changes.entry("train.trainer.batch_norm") = "frozen";

  if (is_built_in) {
    recipe.model = request.model == "resnet50" ? "resnet50" : "resnet18";
    recipe.fetches_weights = is_pretrained;
    recipe.vars.entry("backbone") = recipe.model;
    recipe.notes.push_back(formatted("the model is a U-Net on {}, {}", recipe.model,
                                     is_pretrained ? "pretrained on ImageNet" : "from random weights"));
    if (request.on_gpu) recipe.changes.entry("train.trainer.model.width") = 16;
    if (!is_pretrained) {
      recipe.vars.entry("weights") = "";
      recipe.changes.entry("train.trainer.freeze") = Value::list();
      recipe.changes.entry("train.trainer.optimizer") = Value::table({{"type", "adamw"}, {"learning_rate", 2e-3}});
    }
  }
  if (image_side > 1.5 * size) {
    recipe.notes.push_back(formatted(
        "the images have sides of about {:.0f} pixels, and the model sees {}; for thin structures, raise `size`",
        image_side, size));
  }
  if (has_sided_classes(request.stream[&contract::Stream::classes].texts())) {
    recipe.changes.entry("train.flip.enabled") = false;
    recipe.notes.emplace_back("some classes are called left or right, so the images are not mirrored");
  }
  return recipe;
}

}  // namespace flowrun::tasks
