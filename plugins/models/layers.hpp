// The pieces that backbones are made of, and what a detector needs of a backbone.
#pragma once

#include <torch/nn/modules/conv.h>

#include <flowrun/torch/model.hpp>
#include <vector>

namespace flowrun::models {

// 3x3, keeping the size at a stride of 1.
inline torch::nn::Conv2d convolution(std::int64_t inputs, std::int64_t outputs, std::int64_t stride, bool bias) {
  return torch::nn::Conv2d(torch::nn::Conv2dOptions(inputs, outputs, 3).stride(stride).padding(1).bias(bias));
}

class ConvNormRelu : public torch::nn::Module {
 public:
  ConvNormRelu(TrainerServices& services, std::int64_t inputs, std::int64_t outputs, std::int64_t stride)
      : conv_(register_module("conv", convolution(inputs, outputs, stride, false))),
        norm_(register_module("bn", std::make_shared<BatchNorm>(services, outputs, /*relu=*/true))) {}

  at::Tensor forward(const at::Tensor& input) { return norm_->forward(conv_->forward(input)); }

 private:
  torch::nn::Conv2d conv_;
  std::shared_ptr<BatchNorm> norm_;
};

class Backbone : public torch::nn::Module {
 public:
  struct Map {
    std::int64_t channels;
    double prior_size;  // as a share of the image's shorter side
    double next_prior_size;
    std::vector<double> aspects;
  };

  // The finest first.
  virtual std::vector<Map> maps() const = 0;
  virtual std::vector<at::Tensor> forward(const at::Tensor& images) = 0;
};

}  // namespace flowrun::models
