// One call of BatchNorm, and the two ways to compute it.
#pragma once

#include <flowrun/replica.hpp>
#include <flowrun/torch/model.hpp>
#include <functional>
#include <vector>

namespace flowrun::train {

// Rows of the input that share their statistics.
struct NormGroup {
  std::int64_t first = 0;
  std::int64_t rows = 0;
  double momentum = 0;  // with which these move the running statistics

  at::Tensor of(const at::Tensor& tensor) const { return tensor.narrow(0, first, rows); }
};

struct NormCall {
  const Replica* partners = nullptr;
  BatchNormState state;           // without `num_batches_tracked` if its statistics are those of GroupStatistics
  std::vector<NormGroup> groups;  // only one if there are partners
  bool uses_batch = false;        // rather than the running statistics
  bool masked = false;
  bool relu = false;
  std::function<void()> before_backward_exchange;  // on a device
};

struct NormResult {
  at::Tensor output;
  at::Tensor root;  // a backward pass that starts from it makes the call's exchange; undefined if there is none
};

// Both take the channels on axis 1.
NormResult norm_on_cpu(const at::Tensor& input, const NormCall& call);
NormResult norm_on_device(const at::Tensor& input, const NormCall& call);

}  // namespace flowrun::train
