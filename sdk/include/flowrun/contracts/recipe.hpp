// A task's recipe
#pragma once

#include <flowrun/contract.hpp>

namespace flowrun::contract {

// `flowrun init` asks this of the task that a reader's proposal names.
struct RecipeRequest {
  Value proposal;            // All that the reader has proposed.
  Value stream;              // The `Stream` that leaves the training reader.
  std::int64_t samples = 0;  // How many there are to train on, or 0 while that is not known.
  bool on_gpu = false;       // True if the graph will run on a GPU.
  std::string model;         // What `--model` gives, or empty.
  bool pretrained = true;    // False if the recipe must do without a download.

  FLOWRUN_MEMBERS(proposal, stream, samples, on_gpu, model, pretrained)
};

// This is a shipped graph, and what to change in it. For a model `of_pytorch`, `init` first puts a `pytorch_trainer`
// with that model in the place of `train.trainer`.
struct Recipe {
  std::string learner;                  // What messages call the model, as in `segmenter`.
  std::vector<std::string> built_in;    // The plain names that `--model` takes.
  std::vector<std::string> of_pytorch;  // The forms that it takes, as in `torchvision:NAME` or `FILE.py:FUNCTION`.
  std::string model;                    // The one that has been chosen.
  std::string graph;                    // The graph's name, as in `segment`.
  Value vars = Value::table();          // New values for its variables.
  Value changes = Value::table();       // New values for its keys, by the paths of `--set`.
  std::vector<std::string> notes;       // Lines for the user.
  bool fetches_weights = false;         // True if a built-in model is to download its weights.

  FLOWRUN_MEMBERS(learner, built_in, of_pytorch, model, graph, vars, changes, notes, fetches_weights)
};

}  // namespace flowrun::contract
