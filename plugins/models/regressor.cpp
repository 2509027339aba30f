#include "formats/formatted.hpp"
#include "plugins/models/layers.hpp"

namespace flowrun::models {
namespace {

struct RegressorSettings {
  std::int64_t width = 32;
  std::string loss = "mse";
  std::vector<std::int64_t> shape;  // of an input
  std::vector<float> mean;          // of the targets
  std::vector<float> deviation;
};

class RegressorNetwork final : public Network {
 public:
  RegressorNetwork(TrainerServices& services, const RegressorSettings& settings)
      : settings_(settings),
        standardize_(register_module("input_norm", std::make_shared<BatchNorm>(services, settings.shape[0]))) {
    std::int64_t channels = settings.shape[0];
    std::int64_t height = settings.shape[1];
    std::int64_t width = settings.shape[2];
    // What is left is flattened rather than averaged, since a target may depend on where something lies.
    do {
      const std::int64_t outputs = settings.width << std::min<std::size_t>(layers_.size() / 2, 3);
      for (const std::int64_t stride : {2, 1}) {
        const std::string name = formatted("features.{}.", layers_.size());
        layers_.push_back(add_normed(*this, services, name + "conv", name + "bn",
                                     {std::exchange(channels, outputs), outputs, 3, stride}));
      }
      height = (height + 1) / 2;
      width = (width + 1) / 2;
    } while (height * width > 16);
    hidden_ = register_module("hidden", std::make_shared<Dense>(channels * height * width, 4 * settings.width));
    head_ = register_module("fc", std::make_shared<Dense>(4 * settings.width, std::ssize(settings.mean)));
    mean_ = register_buffer("target_mean", at::tensor(settings.mean));
    deviation_ = register_buffer("target_std", at::tensor(settings.deviation));
  }

  Loss loss(const Tensors& batch) override { return loss_of(forward(batch), batch); }

  Prediction predict(const Tensors& batch) override {
    const at::Tensor outputs = forward(batch);
    return {batch.contains("targets") ? loss_of(outputs, batch) : Loss{}, {{"values", outputs * deviation_ + mean_}}};
  }

  Tensors dummy_batch() const override {
    return {{"input", at::zeros(settings_.shape).unsqueeze(0)},
            {"targets", at::zeros({1, std::ssize(settings_.mean)})}};
  }

  // The scale of the targets is this data's, whatever the weights were trained on.
  std::pair<std::string, at::Tensor> adopt(const std::string& name, const at::Tensor& tensor) const override {
    return {name.starts_with("target_") ? "" : name, tensor};
  }

 private:
  at::Tensor forward(const Tensors& batch) const {
    const at::Tensor& input = batch.at("input");
    TORCH_CHECK(input.sizes().slice(1) == settings_.shape, "the model takes inputs of ",
                at::IntArrayRef(settings_.shape), ", and these are ", input.sizes().slice(1));
    at::Tensor features = standardize_->forward(input.contiguous(at::MemoryFormat::ChannelsLast));
    for (const Layer& layer : layers_) features = layer(features);
    return head_->forward(hidden_->forward(features.flatten(1)).relu_()).to(at::kFloat);
  }

  Loss loss_of(const at::Tensor& outputs, const Tensors& batch) const {
    const at::Tensor targets = batch.at("targets").reshape({outputs.size(0), -1});
    TORCH_CHECK(targets.sizes() == outputs.sizes(), "the model gives ", outputs.size(1), " values, and a sample has ",
                targets.size(1), " targets");
    const at::Tensor errors = outputs - (targets - mean_) / deviation_;
    return {(settings_.loss == "mse" ? errors.square() : errors.abs()).sum(), count_on(errors, errors.numel())};
  }

  RegressorSettings settings_;
  std::shared_ptr<BatchNorm> standardize_;
  std::vector<Layer> layers_;
  std::shared_ptr<Dense> hidden_;
  std::shared_ptr<Dense> head_;
  at::Tensor mean_;
  at::Tensor deviation_;
};

class Regressor {
 public:
  void describe(Schema& schema) {
    schema.summary(
        "Predict `targets` from `input`, with convolutions that halve it down to at most 16 cells. Inputs and "
        "targets may have any scale: it standardises both, and its `loss` is in deviations of the targets.");
    schema
        .param("width", settings_.width,
               "The channels of the first layers. They double with each halving, three times.")
        .between(1, 1024);
    schema.param("loss", settings_.loss, "The mean squared or absolute error.").one_of({"mse", "mae"});
  }

  void setup(Setup& setup) {
    require_fields(setup, {"input", "targets"});
    const Value& fields = setup.stream[&contract::Stream::fields];
    detail::assign(settings_.shape, fields["input"][&contract::FieldDescription::shape]);
    detail::assign(settings_.mean, fields["targets"][&contract::FieldDescription::mean]);
    detail::assign(settings_.deviation, fields["targets"][&contract::FieldDescription::std]);
    if (settings_.shape.size() != 3 || settings_.mean.empty() || settings_.deviation.size() != settings_.mean.size()) {
      throw Refusal(
          "the reader does not describe its `input` and `targets`\n  docs/contracts.md lists what `mat_reader` says of "
          "them");
    }
    if (std::ranges::count(settings_.shape, 0) > 0) {
      throw Refusal(
          "its layers depend on the size of `input`, and that may vary\n  end each chain's augmenters with a `resize` "
          "or a crop to one `size`");
    }
    setup.stream.entry(&contract::Stream::fields).entry("input").entry(&contract::FieldDescription::fixed_size) = true;
    std::ranges::replace(settings_.deviation, 0.0F, 1.0F);
    setup.stream.entry(&contract::Stream::task) = "regression";
  }

  std::shared_ptr<Network> build(TrainerServices& services) const {
    return std::make_shared<RegressorNetwork>(services, settings_);
  }

 private:
  RegressorSettings settings_;
};

}  // namespace
}  // namespace flowrun::models

FLOWRUN_TORCH_STAGE("regressor", flowrun::models::Regressor)
