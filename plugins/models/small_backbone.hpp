// Eight convolutions, with maps at strides 8, 16 and 32: enough for simple scenes, and quick to train on a CPU.
#pragma once

#include <array>
#include <string>

#include "plugins/models/layers.hpp"

namespace flowrun::models {

class SmallBackbone final : public Backbone {
 public:
  explicit SmallBackbone(TrainerServices& services) {
    std::int64_t inputs = 3;
    for (const Layer& layer : plan) {
      layers_.push_back(
          register_module(std::to_string(layers_.size()),
                          std::make_shared<ConvNormRelu>(services, inputs, layer.channels, layer.stride)));
      inputs = layer.channels;
    }
  }

  // At 256 pixels, the square priors run from 18 to 160.
  std::vector<Map> maps() const override {
    return {{64, 18.0 / 256, 44.0 / 256, {2}}, {96, 44.0 / 256, 100.0 / 256, {2}}, {128, 100.0 / 256, 1, {2}}};
  }

  std::vector<at::Tensor> forward(const at::Tensor& images) override {
    std::vector<at::Tensor> outputs;
    at::Tensor features = images;
    for (std::size_t i = 0; i < plan.size(); ++i) {
      features = layers_[i]->forward(features);
      if (plan[i].is_map) outputs.push_back(features);
    }
    return outputs;
  }

 private:
  struct Layer {
    std::int64_t channels;
    std::int64_t stride;
    bool is_map;
  };

  static constexpr std::array<Layer, 8> plan{{{16, 2, false},
                                              {32, 2, false},
                                              {64, 2, false},
                                              {64, 1, true},
                                              {96, 2, false},
                                              {96, 1, true},
                                              {128, 2, false},
                                              {128, 1, true}}};

  std::vector<std::shared_ptr<ConvNormRelu>> layers_;
};

}  // namespace flowrun::models
