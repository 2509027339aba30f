// SGD, Adam and AdamW on ATen's fused kernels, which torch::optim does not use. State is kept by parameter name.
#pragma once

#include <ATen/ATen.h>

#include <flowrun/contract.hpp>
#include <flowrun/sample.hpp>
#include <map>
#include <string>
#include <vector>

#include "plugins/train/row_gradients.hpp"
#include "plugins/train/settings.hpp"

namespace flowrun::train {

// The trainer's own attributes of a snapshot.
struct TrainerState {
  std::string optimizer;  // its type
  std::int64_t skipped_in_a_row = 0;
  std::optional<double> loss_scale;  // in fp16
  std::int64_t steps_at_loss_scale = 0;

  FLOWRUN_MEMBERS(optimizer, skipped_in_a_row, loss_scale, steps_at_loss_scale)
};

class Optimizer {
 public:
  // Makes each parameter's gradient a view of one flat tensor, so that zeroing, exchanging and clipping are one call.
  // The `tables` get no such gradient, and are updated by rows. `names` are those that `rates_of` takes.
  Optimizer(OptimizerSettings settings, const std::vector<std::string>& names, const NamedTensors& parameters,
            const NamedTensors& tables = {});

  const at::Tensor& gradients() const { return flat_; }

  // The learning rates are multiplied by `factor`. It changes no weight if `faulty`, a float32 on the device, is 1.
  void step(double factor, std::span<const TableRows> rows = {},
            const std::optional<at::Tensor>& faulty = std::nullopt);

  // The last step has turned out to be faulty, so Adam must not count it.
  void forget_step() { steps_ -= 1; }

  // Under "optimizer/". It starts afresh after another type of optimizer, and Adam also once a parameter has thawed.
  void save(Sample& snapshot, bool lends = false) const;
  void load(const Sample& snapshot);
  NamedTensors named_state() const;

 private:
  // The parameters that share a rate and a decay.
  struct Group {
    std::vector<std::string> names;
    std::vector<at::Tensor> parameters;
    std::vector<at::Tensor> gradients;
    std::map<std::string, std::vector<at::Tensor>> state;  // by kind, then as the parameters
  };

  using Rates = std::pair<double, double>;  // of learning and of decay

  void join(Group& group, const std::string& name, const at::Tensor& parameter) const;
  void step(const Group& group, double rate, double decay, const std::optional<at::Tensor>& faulty) const;
  void step_rows(const TableRows& rows, double factor, const std::optional<at::Tensor>& faulty) const;

  OptimizerSettings settings_;
  std::map<std::string, Rates> rates_;  // by parameter
  std::map<Rates, Group> groups_;
  std::map<std::string, Group> tables_;  // each alone
  at::Tensor flat_;
  at::Tensor steps_ = at::zeros({}, at::kLong);
};

}  // namespace flowrun::train
