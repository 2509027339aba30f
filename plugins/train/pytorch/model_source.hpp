// Builds the same model in any number of Python processes, from the graph or from a stored run.
#pragma once

#include "plugins/train/pytorch/interpreter.hpp"
#include "plugins/train/pytorch/recipe.hpp"
#include "plugins/train/weights/contents.hpp"

namespace flowrun::train {

class ModelSource {
 public:
  // It reads the file of `weights`.
  ModelSource(const TorchRecipe& recipe, const contract::Stream& stream);

  const std::optional<weights::Contents>& weights() const { return weights_; }

  // Returns what python/flowrun/training/calls.py says of the model.
  Value build(Interpreter& python) const;

 private:
  Value request_;
  std::optional<weights::Contents> weights_;
};

}  // namespace flowrun::train
