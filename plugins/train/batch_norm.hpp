// BatchNorm whose statistics do not depend on how a batch is divided among the replicas.
#pragma once

#include <flowrun/replica.hpp>
#include <flowrun/torch/model.hpp>
#include <functional>
#include <optional>
#include <string>

#include "plugins/train/group_statistics.hpp"

namespace flowrun::train {

class SharedNorm {
 public:
  // `mode` is "sync", "groups", "local" or "frozen".
  SharedNorm(const Replica& replica, const std::string& mode);

  // While set, the input is a dummy: it takes part in each exchange, adds nothing to it, and gets no gradient.
  void set_masked(bool masked) { masked_ = masked; }

  // While set, statistics cover this replica's input alone, and nothing is exchanged.
  void set_apart(bool apart) { apart_ = apart; }

  // The samples of each group of the coming inputs. It needs `statistics`.
  void set_groups(std::vector<std::int64_t> groups) { groups_ = std::move(groups); }

  bool exchanges() const { return partners_.count > 1; }

  // A backward pass must start from these too. It then makes the exchange of every call since the last such pass, even
  // of one that this replica's loss does not depend on.
  std::vector<at::Tensor> take_roots() { return std::exchange(roots_, {}); }

  // A layer whose weight is frozen keeps its statistics too. Takes the channels on axis 1. The object must outlive the
  // backward pass.
  at::Tensor batch_norm(const at::Tensor& input, const BatchNormState& state, bool training, bool relu);

  // On a device, it is called before each exchange of a backward pass.
  std::function<void()> before_backward_exchange;

  std::optional<GroupStatistics> statistics;

 private:
  Replica alone_;
  Replica partners_;
  bool frozen_;
  bool masked_ = false;
  bool apart_ = false;
  std::vector<std::int64_t> groups_;
  std::vector<at::Tensor> roots_;
};

}  // namespace flowrun::train
