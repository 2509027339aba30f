// The model for a data set, and how to train it, by rules of thumb.
#pragma once

#include <filesystem>
#include <flowrun/contracts/recipe.hpp>
#include <string>
#include <vector>

#include "runtime/commands/init/box_survey.hpp"

namespace flowrun::runtime {

struct Circumstances {
  std::string task;  // "detector", "classifier", "translator", "regressor", or what a task calls its model
  Value proposal;
  Value stream;             // of the training reader
  std::int64_t images = 0;  // to train on
  BoxSurvey boxes;
  bool on_gpu = false;
  std::filesystem::path home;  // the folder of the new graph
};

using contract::Recipe;

// `model` is what --model gives, or empty. One that does not fit the task is refused.
Recipe choose_recipe(const Circumstances& given, const std::string& model);

// A published model learns slowly, so as to keep what it knows, and the layers that are new to it ten times as fast.
// `replaced` names their parameters.
void speed_up_new_layers(Recipe& recipe, const std::vector<std::string>& replaced);

// The one that needs no download.
Recipe recipe_from_scratch(const Circumstances& given);

// A sentence that lists what --model takes.
std::string models_for(const Circumstances& given);

}  // namespace flowrun::runtime
