// The parameters of `trainer`, most of which `pytorch_trainer` has too.
#pragma once

#include <flowrun/schema.hpp>
#include <flowrun/setup.hpp>
#include <optional>
#include <string>

#include "plugins/train/schedule.hpp"

namespace flowrun::train {

// Names and defaults are those of torch.optim.
struct OptimizerSettings {
  std::string type = "adamw";
  double learning_rate = 1e-3;
  std::optional<double> weight_decay;
  double momentum = 0;
  bool nesterov = false;
  std::vector<double> betas{0.9, 0.999};
  double epsilon = 1e-8;
  NumberMap learning_rates;
  std::vector<std::string> no_decay;
  double layer_decay = 1;

  void describe(Schema& schema) {
    schema.param("type", type, "Each works as its namesake in torch.optim.").one_of({"sgd", "adam", "adamw"});
    describe_rates(schema);
    schema.param("weight_decay", weight_decay, "If not set, 0.01 for adamw and 0 for the others.").at_least(0);
    schema.param("momentum", momentum, "The share of the last update to carry on.").between(0, 1).only_for({"sgd"});
    schema.param("nesterov", nesterov, "Use Nesterov's momentum.").only_for({"sgd"});
    schema.param("betas", betas, "The decay of the gradient's mean and of its square's.")
        .between(0, 0.9999999)
        .only_for({"adam", "adamw"});
    schema.param("epsilon", epsilon, "Added to the divisor.").above(0).only_for({"adam", "adamw"});
  }

  void describe_rates(Schema& schema) {
    schema.param("learning_rate", learning_rate, "The rate that the schedule scales.").at_least(0);
    schema
        .param("learning_rates", learning_rates,
               "Other rates by name pattern, as in { backbone = 1e-4 }. The last that matches counts.")
        .at_least(0);
    schema.param("no_decay", no_decay, "Name patterns of parameters without weight decay.");
    schema
        .param("layer_decay", layer_decay,
               "Each block's rate is this share of the next one's, down from the head. 0.75 is usual for a ViT.")
        .above(0)
        .at_most(1);
  }

  void check() const {
    if (betas.size() != 2) throw Refusal("optimizer.betas needs two numbers\n  as in betas = [0.9, 0.999]");
    if (nesterov && momentum == 0) {
      throw Refusal("optimizer.nesterov needs a momentum\n  set optimizer.momentum, to 0.9 say");
    }
  }
};

struct Settings {
  OptimizerSettings optimizer;
  Schedule schedule;
  std::filesystem::path weights;
  std::string weights_key;
  double min_loaded = 0.5;
  bool check_normalization = true;
  std::vector<std::string> freeze;
  std::optional<double> clip_norm;
  std::optional<double> clip_value;
  double ema = 0;
  std::string batch_norm = "sync";
  int batch_norm_group = 32;
  bool sparse = true;
  int accumulate = 1;
  std::int64_t skip_non_finite = 0;
  std::string precision = "float32";
  bool tf32 = true;
  bool tf32_matmul = false;
  bool autotune = true;
  bool deterministic = false;

  // The keys that mean the same for both trainers.
  void describe_recipe(Schema& schema);

  // The share of the average that a step, counted from 1, keeps. It starts low, or the first weights would linger.
  double ema_decay_at(std::int64_t step) const { return std::min(ema, double(step) / double(step + 9)); }

  // Which algorithm wins depends on timing.
  bool autotunes() const { return autotune && !deterministic; }

  std::int64_t groups() const { return (run.batch_size + batch_norm_group - 1) / batch_norm_group; }

  // Tensor cores for bf16 and TF32 came with compute capability 8.0.
  bool is_before_ampere() const { return run.capability.value_or(8) < 8; }
  const char* suitable_mixed_precision() const { return is_before_ampere() ? "fp16" : "bf16"; }

  // Of the Pascal cards only the P100, at 6.0, computes quickly in fp16. On the others it just saves memory.
  const char* fastest_precision() const {
    const double capability = run.capability.value_or(8);
    return capability > 6 && capability < 7 ? "float32" : suitable_mixed_precision();
  }

  // From the run.
  Node node;
  contract::Run run;
  bool channels_last = true;
  std::vector<std::string> sparse_parameters;
  std::vector<std::string> host_fields;
  ByName<contract::FieldDescription> fields;  // of the training chain
  std::string task;
  std::int64_t classes = 0;
  std::int64_t targets = 0;
  std::vector<std::string> mixers;  // the nodes that mix samples
};

}  // namespace flowrun::train
