// What `flowrun init` makes of graphs/instances.toml for a user's masks or keypoints.
#pragma once

#include <algorithm>
#include <cmath>
#include <flowrun/contracts/recipe.hpp>
#include <flowrun/contracts/stream.hpp>

#include "formats/formatted.hpp"
#include "formats/text.hpp"

namespace flowrun::tasks {

// Enlarging a photo adds nothing to it, and the published models were trained on 800 pixels.
inline int instance_image_size(const contract::RecipeRequest& request) {
  const Value& side = request.proposal["image_side"];
  const double wanted = side.is_number() ? 32 * std::ceil(side.real() / 32) : 512;
  return int(std::clamp(wanted, 256.0, request.on_gpu ? 800.0 : 512.0));
}

// A small set needs its steps however few its images are, and a large one gets the 12 epochs that are usual on COCO.
inline Value instance_schedule(std::int64_t samples) {
  constexpr std::int64_t batch = 4;
  const std::int64_t steps_per_epoch = std::max<std::int64_t>(1, (samples + batch - 1) / batch);
  const std::int64_t epochs = std::clamp<std::int64_t>((600 + steps_per_epoch - 1) / steps_per_epoch, 12, 100);
  const std::int64_t warmup = std::min<std::int64_t>(500, epochs * steps_per_epoch / 12);
  return Value::table({{"run.epochs", epochs},
                       {"train.batcher.size", batch},
                       {"train.trainer.schedule.warmup", formatted("{} steps", warmup)},
                       {"val.evaluator.every", counted((epochs + 4) / 5, "epoch")}});
}

inline contract::Recipe instance_recipe(const contract::RecipeRequest& request) {
  const ByName<contract::FieldDescription> fields = get_key(request.stream, &contract::Stream::fields);
  const bool has_keypoints = fields.contains("keypoints");
  contract::Recipe recipe{.learner = has_keypoints ? "keypoint detector" : "mask detector",
                          .of_pytorch = {"torchvision:NAME", "hf:OWNER/NAME", "FILE.py:FUNCTION"},
                          .model = request.model,
                          .graph = "instances",
                          .vars = Value::table({{"size", instance_image_size(request)}}),
                          .changes = instance_schedule(request.samples)};
  if (request.model.empty()) {
    recipe.model = has_keypoints ? "torchvision:keypointrcnn_resnet50_fpn" : "torchvision:maskrcnn_resnet50_fpn";
    recipe.vars.entry("model") = recipe.model;
    recipe.fetches_weights = request.pretrained;
    recipe.notes.push_back(formatted("the model is {}, {}", recipe.model,
                                     request.pretrained ? "pretrained on COCO" : "from random weights"));
    if (request.pretrained) {
      recipe.changes.entry("train.trainer.optimizer.learning_rates") = Value::table({{"roi_heads.*_predictor", 1e-3}});
    } else {
      recipe.changes.entry("train.trainer.weights") = "";
    }
  } else if (request.model.starts_with("torchvision:") || request.model.starts_with("hf:")) {
    recipe.changes.entry("train.trainer.batch_norm") = "frozen";  // four images are too few for statistics
  }
  if (has_keypoints && fields["keypoints"].mirror.empty()) {
    recipe.changes.entry("train.flip.probability") = 0;
    recipe.notes.emplace_back(
        "no image is mirrored, since nothing says which keypoints are left and right; `keypoint_pairs` of the reader "
        "would");
  }
  return recipe;
}

}  // namespace flowrun::tasks
