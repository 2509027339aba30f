// The parameters of `pytorch_trainer`, beside those that it shares with `trainer`.
#pragma once

#include "plugins/train/settings.hpp"

namespace flowrun::train {

// What is not set is left to the optimizer's own default.
struct TorchOptimizer {
  OptimizerSettings shared;
  std::optional<double> momentum;
  std::optional<bool> nesterov;
  std::optional<std::vector<double>> betas;
  std::optional<double> epsilon;
  Arguments more;

  void describe(Schema& schema) {
    schema.param("type", shared.type, "The name of any optimizer in torch.optim, in any case.");
    shared.describe_rates(schema);
    schema.param("weight_decay", shared.weight_decay, "If not set, the optimizer's own default.").at_least(0);
    schema.param("momentum", momentum, "The share of the last update to carry on.").between(0, 1);
    schema.param("nesterov", nesterov, "Use Nesterov's momentum.");
    schema.param("betas", betas, "The decay of the gradient's mean and of its square's.").between(0, 0.9999999);
    schema.param("epsilon", epsilon, "Added to the divisor.").above(0);
    schema.param("arguments", more, "Further arguments of the optimizer, as in { alpha = 0.9 }.");
  }

  // By PyTorch's names.
  Value arguments() const {
    Value all = more.table;
    if (shared.weight_decay) all.entry("weight_decay") = *shared.weight_decay;
    if (momentum) all.entry("momentum") = *momentum;
    if (nesterov) all.entry("nesterov") = *nesterov;
    if (betas) all.entry("betas") = Value::list(*betas);
    if (epsilon) all.entry("eps") = *epsilon;
    return all;
  }
};

struct TorchRecipe : Settings {
  std::filesystem::path model;
  Arguments arguments;
  std::optional<std::filesystem::path> chosen_weights;
  TorchOptimizer torch_optimizer;
  double label_smoothing = 0;
  bool compile = false;
  std::optional<bool> chosen_layout;  // whether it is channels-last

  TorchRecipe() { batch_norm = "local"; }
};

}  // namespace flowrun::train
