// Asynchronous training. A replica sends off its weights, trains on, and when their mean has arrived replaces what it
// sent by that mean. What it has learnt in the meantime stays.
#pragma once

#include <flowrun/replica.hpp>

#include "plugins/train/tensors.hpp"

namespace flowrun::train {

class Averaging {
 public:
  // Running statistics forget what was sent, so a late correction could make a variance negative. The `buffers` are
  // therefore averaged only in `settle`.
  Averaging(Replica replica, const NamedTensors& parameters, std::vector<at::Tensor> buffers);

  // After every step.
  void advance(std::int64_t step);

  // Makes the replicas equal.
  void settle();

  // Then the same for other tensors. The `parameters` are shaped as the constructor's.
  void equalize(at::TensorList parameters, at::TensorList buffers);

  // Per step, on average.
  std::size_t bytes() const { return sum_.nbytes() / std::size_t(period_); }

 private:
  void send();
  void await_sums() const;
  void merge();

  Replica replica_;
  std::int64_t period_;
  std::vector<at::Tensor> tensors_;
  std::vector<at::Tensor> buffers_;
  at::Tensor sent_;
  at::Tensor sum_;
  std::vector<at::Tensor> parts_;  // of `sum_`, shaped as the tensors
  bool under_way_ = false;
};

}  // namespace flowrun::train
