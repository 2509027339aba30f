// graphs/finetune.toml, for what is true of a whole image and may not be of a crop.
#pragma once

#include <flowrun/contracts/recipe.hpp>

#include "formats/formatted.hpp"

namespace flowrun::tasks {

inline contract::Recipe whole_image_recipe(const contract::RecipeRequest& request, const std::string& learner) {
  contract::Recipe recipe{.learner = learner,
                          .built_in = {"classifier", "resnet18", "resnet50"},
                          .of_pytorch = {"timm:NAME", "torchvision:NAME", "hf:OWNER/NAME", "FILE.py:FUNCTION"},
                          .model = request.model.empty() || request.model == "classifier" ? "resnet18" : request.model,
                          .graph = "finetune"};
  recipe.changes = Value::table({{"train.random_crop.enabled", false},
                                 {"val.resize", Value::table({{"stage", "resize"}, {"size", "${size}"}})},
                                 {"val.center_crop.enabled", false}});
  if (std::ranges::count(recipe.built_in, recipe.model) == 0) return recipe;
  recipe.vars.entry("backbone") = recipe.model;
  recipe.changes.entry("train.trainer.model.label_smoothing") = 0;
  recipe.fetches_weights = request.pretrained;
  recipe.notes = {formatted("the model is {}, {}", recipe.model,
                            request.pretrained ? "pretrained on ImageNet" : "from random weights")};
  if (!request.pretrained) {
    recipe.vars.entry("weights") = "";
    recipe.changes.entry("train.trainer.freeze") = Value::list();
  }
  return recipe;
}

}  // namespace flowrun::tasks
