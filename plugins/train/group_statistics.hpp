// The running statistics of BatchNorm in groups. In a step they move once, towards the mean over all groups of all
// replicas, in which a group counts by its samples.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "plugins/train/batch_norm_call.hpp"

namespace flowrun::train {

class GroupStatistics {
 public:
  // It keeps a place for each of a network's `buffers` that a BatchNorm could own, so that all replicas agree on the
  // places, whichever layers they call.
  GroupStatistics(const std::vector<at::Tensor>& buffers, at::Device device);

  // Gives the call those groups. Its running statistics become this step's means so far, with momenta that keep them
  // so. The BatchNorm kernels then do the adding.
  void divide(NormCall& call, const at::Tensor& input, std::span<const std::int64_t> groups);

  // Doubles, to be added up over the replicas. The next step starts afresh.
  at::Tensor take_sums();

  // With the sum of those. It does not wait for the device.
  void update_buffers(const at::Tensor& sums) const;

 private:
  std::size_t place_of(const at::Tensor& buffer) const;

  std::vector<at::Tensor> vectors_;                       // means and variances
  std::vector<at::Tensor> counters_;                      // whose places come after those
  std::map<const c10::TensorImpl*, std::size_t> places_;  // by buffer
  std::vector<std::int64_t> lengths_;                     // of the vectors
  at::Tensor owners_;                                     // the place of each value of the vectors
  at::Tensor means_;                                      // this step's, of each such value
  std::vector<at::Tensor> means_by_place_;
  std::vector<double> samples_;  // in this step, by place
  std::vector<double> momenta_;
};

}  // namespace flowrun::train
