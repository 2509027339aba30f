#include "plugins/models/resnet.hpp"

namespace flowrun::models {
namespace {

struct UnetSettings {
  std::string backbone = "resnet18";
  std::int64_t width = 16;
  double dice = 0;
  PixelInput input;
  std::int64_t classes = 0;
};

class UnetNetwork final : public Network {
 public:
  UnetNetwork(TrainerServices& services, const UnetSettings& settings)
      : settings_(settings),
        body_(*register_module("backbone", std::make_shared<torch::nn::Module>()), services, settings.backbone,
              {.channels = settings.input.channels}) {
    if (settings.input.is_raw) standardize_.emplace(*this, services, settings.input.channels);
    const auto add_layer = [&](const std::string& name, const ConvShape& shape) {
      return add_normed(*this, services, name + ".conv", name + ".bn", shape);
    };
    details_ = {add_layer("details.0", {settings.input.channels, settings.width}),
                add_layer("details.1", {settings.width, 2 * settings.width, 3, 2})};
    std::int64_t channels = body_.channels(3);
    for (std::size_t level = levels; level-- > 0;) {
      const std::int64_t outputs = settings.width << level;
      const std::int64_t skipped = level < details_.size() ? outputs : body_.channels(level - details_.size());
      decoder_[level] = {add_layer(formatted("decoder.{}.0", level), {channels + skipped, outputs}),
                         add_layer(formatted("decoder.{}.1", level), {outputs, outputs})};
      channels = outputs;
    }
    head_ = add_conv(*this, "head", {channels, settings.classes, 1}, /*bias=*/true, Start::plain);
    start_as_head(*head_);
  }

  Loss loss(const Tensors& batch) override { return loss_of(forward(batch), batch.at("mask")); }

  Prediction predict(const Tensors& batch) override {
    const at::Tensor logits = forward(batch);
    return {batch.contains("mask") ? loss_of(logits, batch.at("mask")) : Loss{}, {{"logits", logits}}};
  }

  Tensors dummy_batch() const override {
    return {settings_.input.dummy(32), {"mask", at::zeros({1, 32, 32}, at::kShort)}};
  }

  std::vector<ClassRows> class_rows() const override { return {{"head.weight"}, {"head.bias"}}; }

  std::pair<std::string, at::Tensor> adopt(const std::string& name, const at::Tensor& tensor) const override {
    return body_.adopt(name, tensor);
  }

 private:
  static constexpr std::size_t levels = 5;  // level n has the stride 2^n

  at::Tensor forward(const Tensors& batch) const {
    at::Tensor pixels = settings_.input.in(batch).contiguous(at::MemoryFormat::ChannelsLast);
    if (standardize_) pixels = (*standardize_)(pixels);
    std::vector<at::Tensor> maps{details_[0](pixels)};
    maps.push_back(details_[1](maps[0]));
    std::ranges::move(body_(pixels), std::back_inserter(maps));
    at::Tensor features = maps[levels];
    for (std::size_t level = levels; level-- > 0;) {
      // Nearest, since a GPU has no deterministic gradient for bilinear.
      features = at::cat({at::upsample_nearest2d(features, maps[level].sizes().slice(2)), maps[level]}, 1);
      for (const Layer& layer : decoder_[level]) features = layer(features);
    }
    return head_->forward(features).to(at::kFloat);
  }

  // A sample's Dice term counts once for each of its labelled pixels, so that it too is a sum over those.
  Loss loss_of(const at::Tensor& logits, const at::Tensor& mask) const {
    const at::Tensor labels = mask.to(at::kLong);
    const at::Tensor labelled = labels >= 0;
    const at::Tensor pixels = labelled.sum({1, 2});
    const at::Tensor log_chances = logits.log_softmax(1);
    at::Tensor sum = at::nll_loss2d(log_chances, labels, {}, at::Reduction::None, /*ignore_index=*/-1).sum();
    if (settings_.dice > 0) {
      const at::Tensor chances = log_chances.exp() * labelled.unsqueeze(1);
      const at::Tensor truth = labels.unsqueeze(1) == at::arange(settings_.classes, labels.options()).view({-1, 1, 1});
      const at::Tensor dice = (2 * (chances * truth).sum({2, 3}) + 1) / ((chances + truth).sum({2, 3}) + 1);
      sum = sum + settings_.dice * ((1 - dice.mean(1)) * pixels).sum();
    }
    constexpr double unit = 0x1p16;  // so many pixels give gradients of a classifier's size, which fp16 holds
    return {sum / unit, pixels.sum() / unit};
  }

  UnetSettings settings_;
  ResNet body_;
  std::optional<InputNorm> standardize_;
  std::array<Layer, 2> details_;  // the maps at strides 1 and 2, which the ResNet does not give
  std::array<std::array<Layer, 2>, levels> decoder_;
  Conv head_;
};

class Unet {
 public:
  void describe(Schema& schema) {
    schema
        .summary(
            "Tell the class of each pixel, by a U-Net (Ronneberger et al., 2015) on a ResNet. It takes an `image` or a "
            "raster `input` of any size, and learns by cross-entropy over the pixels that are not ignored.")
        .reads(Meaning::class_map);
    schema.param("backbone", settings_.backbone, "The encoder.").one_of({"resnet18", "resnet50"});
    schema.param("width", settings_.width, "The decoder's channels at full size. They double with each halving.")
        .between(1, 256);
    schema
        .param("dice", settings_.dice,
               "The weight of a further loss, 1 minus each sample's soft Dice over the classes. It helps with classes "
               "that cover few pixels.")
        .between(0, 100);
  }

  void setup(Setup& setup) {
    settings_.input = PixelInput::of(setup);
    require_fields(setup, {"mask"});
    settings_.classes = std::ssize(setup.classes());
    if (settings_.classes < 2) {
      throw Refusal(
          "the masks have fewer than two classes\n  the background counts as one; `flowrun preview` shows them");
    }
    setup.stream.entry(&contract::Stream::task) = "segmentation";
    // `init` tries the data on a graph without weights, and should not warn of that.
    if (setup.run[&contract::Run::checks].flag()) return;
    setup.stream.entry(&contract::Stream::usual_weights) = formatted("hf:timm/{}.a1_in1k", settings_.backbone);
  }

  std::shared_ptr<Network> build(TrainerServices& services) const {
    return std::make_shared<UnetNetwork>(services, settings_);
  }

 private:
  UnetSettings settings_;
};

}  // namespace
}  // namespace flowrun::models

FLOWRUN_TORCH_STAGE("unet", flowrun::models::Unet)
