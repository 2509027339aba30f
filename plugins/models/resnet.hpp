// The body of ResNet-18 or -50 (He et al., 2016), with the stride in the 3x3 convolution, and torchvision's names.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "formats/formatted.hpp"
#include "plugins/models/pixel_input.hpp"

namespace flowrun::models {

class ResNet {
 public:
  // Its layers become `owner`'s. `name` is "resnet18" or "resnet50".
  ResNet(torch::nn::Module& owner, TrainerServices& services, const std::string& name, const PixelInput& input = {})
      : bottleneck_(name == "resnet50"),
        stem_(add_normed(owner, services, "conv1", "bn1", {input.channels, 64, 7, 2})) {
    if (input.is_raw) standardize_.emplace(owner, services, input.channels);
    const std::array depths = bottleneck_ ? std::array{3, 4, 6, 3} : std::array{2, 2, 2, 2};
    std::int64_t inputs = 64;
    for (std::size_t stage = 0; stage < stages_.size(); ++stage) {
      for (int number = 0; number < depths[stage]; ++number) {
        const std::string prefix = formatted("layer{}.{}.", stage + 1, number);
        const std::int64_t width = std::int64_t{64} << stage;
        const std::int64_t outputs = channels(stage);
        const std::int64_t stride = stage > 0 && number == 0 ? 2 : 1;
        const std::vector<ConvShape> shapes =
            bottleneck_ ? std::vector<ConvShape>{{inputs, width, 1}, {width, width, 3, stride}, {width, outputs, 1}}
                        : std::vector<ConvShape>{{inputs, width, 3, stride}, {width, outputs}};
        Block& block = stages_[stage].emplace_back();
        for (std::size_t i = 1; i <= shapes.size(); ++i) {
          block.layers.push_back(add_normed(owner, services, formatted("{}conv{}", prefix, i),
                                            formatted("{}bn{}", prefix, i), shapes[i - 1], i < shapes.size()));
        }
        if (inputs != outputs) {
          block.shortcut = add_normed(owner, services, prefix + "downsample.0", prefix + "downsample.1",
                                      {inputs, outputs, 1, stride}, false);
        }
        inputs = outputs;
      }
    }
  }

  std::int64_t channels(std::size_t stage) const { return std::int64_t{bottleneck_ ? 256 : 64} << stage; }

  // For Network::adopt: a pretrained tensor, with a first convolution for RGB adapted to the input's channels.
  std::pair<std::string, at::Tensor> adopt(const std::string& name, const at::Tensor& tensor) const {
    const std::int64_t inputs = stem_.conv->weight.size(1);
    const bool is_for_rgb = name.ends_with("conv1.weight") && tensor.defined() && tensor.sizes().equals({64, 3, 7, 7});
    return {name, is_for_rgb && inputs != 3 ? spread_over_channels(tensor, inputs) : tensor};
  }

  // The four stages' maps, at strides 4 to 32.
  std::vector<at::Tensor> operator()(const at::Tensor& images) const {
    std::vector<at::Tensor> maps;
    at::Tensor features = at::max_pool2d(stem_(standardize_ ? (*standardize_)(images) : images), 3, 2, 1);
    for (const std::vector<Block>& stage : stages_) {
      for (const Block& block : stage) {
        at::Tensor residual = features;
        for (const Layer& layer : block.layers) residual = layer(residual);
        features = (residual + (block.shortcut.conv ? block.shortcut(features) : features)).relu_();
      }
      maps.push_back(features);
    }
    return maps;
  }

 private:
  struct Block {
    std::vector<Layer> layers;
    Layer shortcut;  // empty where the shape stays
  };

  bool bottleneck_;
  Layer stem_;
  std::optional<InputNorm> standardize_;
  std::array<std::vector<Block>, 4> stages_;
};

}  // namespace flowrun::models
