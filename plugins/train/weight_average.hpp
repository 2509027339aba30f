// The moving average of `ema`. Frozen parameters have none, and neither have buffers that count or mask.
#pragma once

#include <optional>
#include <vector>

#include "plugins/train/tensors.hpp"

namespace flowrun::train {

class WeightAverage {
 public:
  // While it lives, the network has the average in place of its trained weights. Nothing is copied.
  class InUse {
   public:
    explicit InUse(const std::optional<WeightAverage>& average);
    ~InUse();
    InUse(const InUse&) = delete;
    InUse& operator=(const InUse&) = delete;

   private:
    const std::optional<WeightAverage>& average_;
  };

  explicit WeightAverage(const torch::nn::Module& network);

  // Starts again from the weights that the network has now.
  void reset();

  // It changes nothing if `faulty`, a float32 on the device, is 1.
  void update(double decay, const std::optional<at::Tensor>& faulty = std::nullopt);

  // The averages, in the network's order.
  at::TensorList parameters() const { return at::TensorList(averages_).slice(0, parameter_count_); }
  at::TensorList buffers() const { return at::TensorList(averages_).slice(parameter_count_); }

 private:
  void point_network_at(const std::vector<at::Tensor>& values) const;

  std::vector<at::Tensor> in_network_;  // parameters, then buffers
  std::vector<at::Tensor> trained_;     // in the memory that the optimizer updates
  std::vector<at::Tensor> averages_;
  std::size_t parameter_count_ = 0;
};

}  // namespace flowrun::train
