// BatchNorm whose statistics cover the slices of all replicas. LibTorch has kernels for that only for CUDA.
#pragma once

#include <flowrun/replica.hpp>
#include <flowrun/torch/model.hpp>
#include <string>

namespace flowrun::train {

class SharedNorm final : public TrainerServices {
 public:
  // `mode` is "sync", "local" or "frozen".
  SharedNorm(const Replica& replica, const std::string& mode)
      : partners_(mode == "sync" ? replica : Replica{}), frozen_(mode == "frozen") {}

  // While set, the input is a dummy: it takes part in each exchange, adds nothing to it, and gets no gradient.
  void set_masked(bool masked) { masked_ = masked; }

  // Takes float32 with the channels on axis 1. The object must outlive the backward pass.
  at::Tensor batch_norm(const at::Tensor& input, const BatchNormState& state, bool training, bool relu) override;

 private:
  Replica partners_;
  bool frozen_;
  bool masked_ = false;
};

}  // namespace flowrun::train
