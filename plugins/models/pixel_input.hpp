// What a convolutional model takes: the 8-bit `image`, or the raster `input` of any type and any number of channels.
//
//   input_ = PixelInput::of(setup);            in the model's setup
//   ResNet body(*this, services, name, input)  its first convolution then has the input's channels
//   body(input.in(batch))                      in the forward pass, and {input.dummy(), ...} in `dummy_batch`
//   return body.adopt(name, tensor);           in `adopt`, for pretrained weights
#pragma once

#include <string>

#include "plugins/models/layers.hpp"

namespace flowrun::models {

struct PixelInput {
  static constexpr const char* norm_name = "input_norm";

  std::string field = "image";
  std::int64_t channels = 3;
  bool is_raw = false;  // a raster that no `normalize` has brought to a known scale

  // For a model's setup.
  static PixelInput of(Setup& setup) {
    const ByName<contract::FieldDescription> fields = get_key(setup.stream, &contract::Stream::fields);
    if (fields.contains("image") || !fields.contains("input")) {
      require_fields(setup, {"image"});
      return {};
    }
    const contract::FieldDescription& raster = fields["input"];
    if (raster.shape.size() != 3 || raster.shape[0] < 1) {
      throw Refusal(
          "nothing says how many channels `input` has\n  the stage that makes it must give its `shape`, as "
          "`raster_decoder` does");
    }
    if (raster.mean.empty()) set_key(setup.stream, &contract::Stream::input_norm, norm_name);
    return {"input", raster.shape[0], raster.mean.empty()};
  }

  // [B, channels, H, W]. The trainer has made floats of any type.
  at::Tensor in(const Tensors& batch) const { return batch.at(field); }

  // An entry of a dummy batch.
  Tensors::value_type dummy(std::int64_t side = 32) const { return {field, at::zeros({1, channels, side, side})}; }
};

// A BatchNorm for values of any scale. Its running statistics start at 0 and 1, and for values around 30,000 a small
// rest of that start outweighs the signal. So an evaluation takes the rest out, as Adam does with its moments. The rest
// is the running variance of one more channel, which is constant, and so stays right in any average of the weights.
class InputNorm {
 public:
  InputNorm(torch::nn::Module& owner, TrainerServices& services, std::int64_t channels)
      : services_(&services),
        norm_(place(owner, PixelInput::norm_name, std::make_shared<BatchNorm>(services, channels + 1))) {}

  at::Tensor operator()(const at::Tensor& pixels) const {
    const std::int64_t channels = pixels.size(1);
    if (norm_->is_training()) {
      return norm_->forward(at::cat({pixels, at::zeros_like(pixels.narrow(1, 0, 1))}, 1)).narrow(1, 0, channels);
    }
    const auto parameters = norm_->named_parameters();
    const auto buffers = norm_->named_buffers();
    const auto own = [&](const at::Tensor& values) { return values.narrow(0, 0, channels); };
    const at::Tensor start = buffers["running_var"].narrow(0, channels, 1);
    const at::Tensor rest = start * (start < 1);  // which is all there is before the first step
    const BatchNormState state{
        own(parameters["weight"]), own(parameters["bias"]), own(buffers["running_mean"]) / (1 - rest),
        (own(buffers["running_var"]) - rest).clamp_min(0) / (1 - rest), buffers["num_batches_tracked"]};
    return services_->batch_norm(pixels, state, /*training=*/false, /*relu=*/false);
  }

 private:
  TrainerServices* services_;
  std::shared_ptr<BatchNorm> norm_;
};

// Filters for RGB, [N, 3, H, W], as filters for that many channels. These take red's, green's and blue's in turn, and
// answer a grey picture as the originals do.
inline at::Tensor spread_over_channels(const at::Tensor& filters, std::int64_t channels) {
  const at::Tensor rgb = filters.to(at::kFloat);
  const at::Tensor spread = rgb.repeat({1, (channels + 2) / 3, 1, 1}).narrow(1, 0, channels) * (3 / double(channels));
  return spread + (rgb.sum(1, /*keepdim=*/true) - spread.sum(1, /*keepdim=*/true)) / double(channels);
}

}  // namespace flowrun::models
