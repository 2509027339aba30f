#include <torch/nn/modules/conv.h>

#include <flowrun/torch/model.hpp>

// One for each replica. The trainer moves it to its device.
class TinyNetLayers final : public flowrun::Network {
 public:
  TinyNetLayers(flowrun::TrainerServices& services, std::int64_t width, std::int64_t classes) {
    for (std::int64_t layer = 0, inputs = 3; layer < 4; ++layer, inputs = width) {
      const auto options = torch::nn::Conv2dOptions(inputs, width, 3).stride(2).padding(1).bias(false);
      const std::string number = std::to_string(layer);
      convolutions_.push_back(register_module("conv" + number, torch::nn::Conv2d(options)));
      // Unlike LibTorch's, it gives the same result on any number of replicas.
      norms_.push_back(register_module("bn" + number, std::make_shared<flowrun::BatchNorm>(services, width, true)));
    }
    head_ = register_module("head", torch::nn::Conv2d(width, classes, 1));
  }

  flowrun::Loss loss(const flowrun::Tensors& batch) override { return loss_of(logits(batch), batch); }

  flowrun::Prediction predict(const flowrun::Tensors& batch) override {
    const at::Tensor outputs = logits(batch);
    return {batch.contains("labels") ? loss_of(outputs, batch) : flowrun::Loss{}, {{"logits", outputs}}};
  }

  flowrun::Tensors dummy_batch() const override {
    return {{"image", at::zeros({1, 3, 32, 32})}, {"labels", at::zeros({1}, at::kLong)}};
  }

 private:
  at::Tensor logits(const flowrun::Tensors& batch) const {
    at::Tensor maps = batch.at("image");
    for (std::size_t i = 0; i < norms_.size(); ++i) maps = norms_[i]->forward(convolutions_[i]->forward(maps));
    return head_->forward(maps).mean({2, 3}).to(at::kFloat);
  }

  // A sum and a count, never a mean: the trainer divides once it has those of all replicas.
  static flowrun::Loss loss_of(const at::Tensor& outputs, const flowrun::Tensors& batch) {
    const at::Tensor losses = at::cross_entropy_loss(outputs, batch.at("labels"), {}, at::Reduction::None);
    return {losses.sum(), at::ones_like(losses).sum(), {}};
  }

  std::vector<std::shared_ptr<torch::nn::Conv2dImpl>> convolutions_;
  std::vector<std::shared_ptr<flowrun::BatchNorm>> norms_;
  std::shared_ptr<torch::nn::Conv2dImpl> head_;
};

struct TinyNet {
  std::int64_t width = 32;
  std::int64_t classes = 0;

  void describe(flowrun::Schema& schema) {
    schema.summary("Tell the class of an image, with four convolutions.");
    schema.reads(flowrun::Meaning::image).reads(flowrun::Meaning::labels);
    schema.param("width", width, "The channels of each layer.").between(1, 4096);
  }

  void setup(flowrun::Setup& setup) {
    if (setup.stream["fields"].contains("boxes")) throw flowrun::Refusal("it needs one label per image, and no boxes");
    classes = std::ssize(setup.classes());
    setup.stream.entry("task") = "classification";  // tells the evaluator what to measure
  }

  std::shared_ptr<flowrun::Network> build(flowrun::TrainerServices& services) const {
    return std::make_shared<TinyNetLayers>(services, width, classes);
  }
};

FLOWRUN_TORCH_STAGE("tiny_net", TinyNet)
