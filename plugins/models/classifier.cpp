#include "plugins/models/resnet.hpp"

namespace flowrun::models {
namespace {

struct ClassifierSettings {
  enum class Learns : std::uint8_t { one_class, several_labels, numbers };

  std::string backbone = "resnet18";
  double smoothing = 0;
  Learns learns = Learns::one_class;
  PixelInput input;
  std::int64_t outputs = 0;
  std::vector<float> mean;  // of the targets
  std::vector<float> deviation;
};

class ClassifierNetwork final : public Network {
 public:
  ClassifierNetwork(TrainerServices& services, const ClassifierSettings& settings)
      : settings_(settings),
        body_(*this, services, settings.backbone, settings.input),
        head_(register_module("fc", std::make_shared<Dense>(body_.channels(3), settings.outputs))) {
    start_as_head(*head_);
    if (!regresses()) return;
    mean_ = register_buffer("target_mean", at::tensor(settings.mean));
    deviation_ = register_buffer("target_std", at::tensor(settings.deviation));
  }

  Loss loss(const Tensors& batch) override { return loss_of(forward(batch), batch, settings_.smoothing); }

  Prediction predict(const Tensors& batch) override {
    const at::Tensor outputs = forward(batch);
    const Loss own = batch.contains(regresses() ? "targets" : "labels") ? loss_of(outputs, batch, 0) : Loss{};
    if (regresses()) return {own, {{"values", outputs * deviation_ + mean_}}};
    return {own, {{"logits", outputs}}};
  }

  Tensors dummy_batch() const override {
    if (regresses()) return {settings_.input.dummy(), {"targets", at::zeros({1, settings_.outputs})}};
    return {settings_.input.dummy(), {"labels", at::zeros({1}, at::kLong)}};
  }

  std::vector<std::string> figure_names() const override {
    if (settings_.learns == Learns::one_class) return {"top1"};
    return {};
  }

  std::vector<ClassRows> class_rows() const override { return {{"fc.weight"}, {"fc.bias"}}; }

  // The scale of the targets is this data's, whatever the weights were trained on.
  std::pair<std::string, at::Tensor> adopt(const std::string& name, const at::Tensor& tensor) const override {
    return body_.adopt(name.starts_with("target_") ? "" : name, tensor);
  }

 private:
  using Learns = ClassifierSettings::Learns;

  bool regresses() const { return settings_.learns == Learns::numbers; }

  at::Tensor forward(const Tensors& batch) const {
    const at::Tensor features = body_(settings_.input.in(batch)).back();
    return head_->forward(at::adaptive_avg_pool2d(features, {1, 1}).flatten(1)).to(at::kFloat);
  }

  Loss loss_of(const at::Tensor& outputs, const Tensors& batch, double smoothing) const {
    if (regresses()) return squared_error(outputs, batch.at("targets"));
    if (settings_.learns == Learns::several_labels) return binary_loss(outputs, batch.at("labels"), smoothing);
    return class_loss(outputs, batch, smoothing);
  }

  // A mixed sample counts for each of its two labels by its share.
  static Loss class_loss(const at::Tensor& logits, const Tensors& batch, double smoothing) {
    const at::Tensor guesses = logits.detach().argmax(1);
    const auto against = [&](const at::Tensor& labels) {
      return std::pair(at::cross_entropy_loss(logits, labels, {}, at::Reduction::None, -100, smoothing),
                       (guesses == labels).to(at::kFloat));
    };
    auto [losses, hits] = against(batch.at("labels"));
    if (batch.contains("mixed_labels")) {
      const auto [other_losses, other_hits] = against(batch.at("mixed_labels"));
      losses = losses.lerp(other_losses, batch.at("mixed_share"));
      hits = hits.lerp(other_hits, batch.at("mixed_share"));
    }
    const at::Tensor count = count_on(logits, logits.size(0));
    return {losses.sum(), count, {{hits.sum(), count}}};
  }

  // The labels' padding of -1 goes to a first column, which is dropped.
  static Loss binary_loss(const at::Tensor& logits, const at::Tensor& labels, double smoothing) {
    const at::Tensor places = (labels.dim() == 1 ? labels.unsqueeze(1) : labels) + 1;
    const at::Tensor truth = at::full({logits.size(0), logits.size(1) + 1}, smoothing / 2, logits.options())
                                 .scatter_(1, places, 1 - smoothing / 2)
                                 .slice(1, 1);
    return {at::binary_cross_entropy_with_logits(logits, truth, {}, {}, at::Reduction::Sum),
            count_on(logits, logits.size(0))};
  }

  Loss squared_error(const at::Tensor& outputs, const at::Tensor& given) const {
    const at::Tensor targets = given.reshape({outputs.size(0), -1});
    TORCH_CHECK(targets.sizes() == outputs.sizes(), "the model gives ", outputs.size(1), " values, and a sample has ",
                targets.size(1), " targets");
    return {(outputs - (targets - mean_) / deviation_).square().sum(), count_on(outputs, outputs.numel())};
  }

  ClassifierSettings settings_;
  ResNet body_;
  std::shared_ptr<Dense> head_;
  at::Tensor mean_;
  at::Tensor deviation_;
};

class Classifier {
 public:
  void describe(Schema& schema) {
    schema.summary(
        "Tell the class of an `image` or a raster `input`, by cross-entropy. It also learns several `labels`, by "
        "binary "
        "cross-entropy, or standardised `targets`, by their squared error. Its tensors have the names and shapes of "
        "torchvision's and timm's.");
    schema.param("backbone", settings_.backbone, "The network.").one_of({"resnet18", "resnet50"});
    schema
        .param("label_smoothing", settings_.smoothing,
               "The share of each label that is spread over all classes, in training. With several labels, it is "
               "spread over yes and no.")
        .between(0, 1);
  }

  void setup(Setup& setup) {
    settings_.input = PixelInput::of(setup);
    const ByName<contract::FieldDescription> fields = get_key(setup.stream, &contract::Stream::fields);
    if (fields.contains("targets") && !fields.contains("labels")) return set_up_for_targets(fields["targets"], setup);
    require_fields(setup, {"labels"});
    if (fields.contains("boxes")) {
      throw Refusal(
          "it needs one label for each image, and these have boxes\n  read them with `folder_reader`, or use the model "
          "`ssd`");
    }
    const bool several = fields["labels"].several;
    if (several && fields.contains("mixed_labels")) {
      throw Refusal("`mixup` and `cutmix` mix samples of one class each, and these have several labels\n  remove them");
    }
    settings_.outputs = std::ssize(setup.classes());
    if (settings_.outputs < (several ? 1 : 2)) {
      throw Refusal("the data has fewer than two classes\n  `root` should hold a folder for each");
    }
    if (several) settings_.learns = ClassifierSettings::Learns::several_labels;
    setup.stream.entry(&contract::Stream::task) = several ? "multilabel" : "classification";
  }

  std::shared_ptr<Network> build(TrainerServices& services) const {
    return std::make_shared<ClassifierNetwork>(services, settings_);
  }

 private:
  void set_up_for_targets(const contract::FieldDescription& targets, Setup& setup) {
    if (settings_.smoothing > 0) {
      throw Refusal("`label_smoothing` is for classes, and these are numbers\n  set it to 0");
    }
    if (targets.mean.empty() || targets.std.size() != targets.mean.size()) {
      throw Refusal("the reader does not describe its `targets`\n  it must give the `mean` and the `std` of each");
    }
    settings_.learns = ClassifierSettings::Learns::numbers;
    settings_.outputs = std::ssize(targets.mean);
    settings_.mean.assign(targets.mean.begin(), targets.mean.end());
    settings_.deviation.assign(targets.std.begin(), targets.std.end());
    std::ranges::replace(settings_.deviation, 0.0F, 1.0F);
    setup.stream.entry(&contract::Stream::task) = "regression";
  }

  ClassifierSettings settings_;
};

}  // namespace
}  // namespace flowrun::models

FLOWRUN_TORCH_STAGE("classifier", flowrun::models::Classifier)
