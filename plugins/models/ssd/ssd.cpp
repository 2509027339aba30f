#include <ATen/record_function.h>

#include <flowrun/torch/model.hpp>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/models/ssd/backbone.hpp"
#include "plugins/models/ssd/detect.hpp"
#include "plugins/models/ssd/detect_onnx.hpp"
#include "plugins/models/ssd/heads.hpp"
#include "plugins/models/ssd/multibox_loss.hpp"
#include "plugins/models/ssd/prior_plan.hpp"

namespace flowrun::models {
namespace {

using contract::Stream;

struct SsdSettings {
  std::string backbone = "small";
  PriorPlan priors;
  DetectSettings detect;
  Size image;
  // Convolutions cannot tell an image's size, so priors that scaled with it would give one object several targets.
  bool learns_several_sizes = false;
  std::int64_t classes = 0;
};

class SsdNetwork final : public Network {
 public:
  SsdNetwork(TrainerServices& services, const SsdSettings& settings)
      : settings_(settings),
        backbone_(register_module("backbone", Backbone::make(settings.backbone, services,
                                                             std::min(settings.image.width, settings.image.height)))),
        plan_(settings.priors.completed(settings.backbone, backbone_->channels().size(), settings.image)),
        heads_(*this, backbone_->channels(), plan_.per_cell, settings.classes, settings.backbone) {}

  Loss loss(const Tensors& batch) override { return loss_of(forward(batch.at("image")), batch); }

  Prediction predict(const Tensors& batch) override {
    const Outputs outputs = forward(batch.at("image"));
    const at::Tensor detections = detect_in(outputs.offsets.contiguous().cpu(), outputs.logits.softmax(-1).cpu());
    return {batch.contains("boxes") ? loss_of(outputs, batch) : Loss{}, {{"detections", detections}}};
  }

  Tensors dummy_batch() const override {
    if (settings_.backbone == "vgg16") return {};
    const Size size = settings_.backbone == "small" ? Size{32, 32} : settings_.image;
    return {{"image", at::zeros({1, 3, size.height, size.width})},
            {"boxes", at::zeros({1, 0, 4})},
            {"labels", at::zeros({1, 0}, at::kLong)}};
  }

  double smallest_prior() const { return std::ranges::min(plan_.sizes); }

  std::vector<std::string> figure_names() const override { return multibox_figures(); }
  std::vector<ClassRows> class_rows() const override { return heads_.class_rows(); }

  // Beside the backbones' own, the names of ssd.pytorch.
  std::pair<std::string, at::Tensor> adopt(const std::string& name, const at::Tensor& tensor) const override {
    const std::vector<std::string> parts = split(name, '.');
    const std::optional<double> number = parts.size() == 3 ? parse_number(parts[1]) : std::nullopt;
    if (number && parts[0] == "loc") return {"head.regression_head.module_list" + name.substr(3), tensor};
    if (number && parts[0] == "conf") return {"head.classification_head.module_list" + name.substr(4), tensor};
    if (number && parts[0] == "extras") {
      return {formatted("backbone.extra.{}.{}.{}", std::floor(*number / 2) + 1, 2 * std::fmod(*number, 2), parts[2]),
              tensor};
    }
    const auto [inner, adopted] = backbone_->adopt(name, tensor);
    return {"backbone." + inner, adopted};
  }

 private:
  using Outputs = Heads::Outputs;

  Outputs forward(const at::Tensor& images) {
    const Size size{int(images.size(3)), int(images.size(2))};
    TORCH_CHECK(
        settings_.backbone == "small" || (size.width >= settings_.image.width && size.height >= settings_.image.height),
        "the model is built for images of ", settings_.image.width, " by ", settings_.image.height, ", and gets ",
        size.width, " by ", size.height,
        "\n  resize them to that in every chain, or set the model's `size` to the least that it gets");
    const std::vector<at::Tensor> maps = backbone_->forward(images);
    place_priors(size, maps);
    return heads_(maps);
  }

  at::Tensor detect_in(const at::Tensor& offsets, const at::Tensor& scores) {
    const DetectSettings& by = settings_.detect;
    const std::array<c10::IValue, 9> arguments{
        offsets,     scores,       at::from_blob(priors_.data(), {std::ssize(priors_), 4}, at::kFloat),
        size_.width, size_.height, by.min_score,
        by.top,      by.nms_iou,   by.keep};
    at::RecordFunction record(at::RecordScope::FUNCTION);
    if (record.isActive()) {
      record.before(detect_operation, c10::ArrayRef<const c10::IValue>(arguments.data(), arguments.size()));
    }
    at::Tensor detections = at::full({offsets.size(0), by.keep, 6}, -1.0F);
    for (std::int64_t image = 0; image < offsets.size(0); ++image) {
      std::ranges::copy(detect(priors_, {static_cast<const Offsets*>(offsets[image].const_data_ptr()), priors_.size()},
                               {scores[image].const_data_ptr<float>(), std::size_t(scores[image].numel())}, size_, by),
                        static_cast<Detected*>(detections[image].data_ptr()));
    }
    if (record.isActive()) record.setOutputs(std::vector<c10::IValue>{detections});
    return detections;
  }

  Loss loss_of(const Outputs& outputs, const Tensors& batch) const {
    const auto& [offsets, logits] = outputs;
    return (logits.is_cpu() ? multibox_loss : batched_multibox_loss)(offsets, logits, priors_, batch.at("boxes"),
                                                                     batch.at("labels"));
  }

  // They follow from the size of the images, so they are made again only when that changes.
  void place_priors(Size size, const std::vector<at::Tensor>& features) {
    if (std::exchange(size_, size) == size) return;
    std::vector<Size> cells;
    cells.reserve(features.size());
    for (const at::Tensor& map : features) cells.push_back({int(map.size(3)), int(map.size(2))});
    priors_ = plan_.place(cells, size, settings_.image, settings_.learns_several_sizes);
  }

  SsdSettings settings_;
  std::shared_ptr<Backbone> backbone_;
  PriorPlan plan_;
  Heads heads_;
  Size size_;
  std::vector<Box> priors_;
};

class Ssd {
 public:
  void describe(Schema& schema) {
    schema
        .summary(
            "The single-shot detector of Liu et al. (2016). On `vgg16` it is their SSD300 or SSD512, by the size of "
            "the images.")
        .reads(Meaning::image)
        .reads(Meaning::boxes)
        .reads(Meaning::labels);
    schema.example("backbone = 'small'");
    schema
        .param("backbone", settings_.backbone, "`small` is eight convolutions, for a CPU; `squeezenet` is version 1.1.")
        .one_of({"small", "vgg16", "resnet18", "resnet50", "squeezenet"});
    schema
        .param(
            "size", size_,
            "The side of the images, which decides the extra layers. If not set, what the last resize or crop gives. "
            "With `sizes`, the one that the priors are made for: the least, or for `small` the middle one.")
        .between(64, 32768);
    schema.param("priors", settings_.priors, "What is not given follows from the backbone's maps, as in the paper.");
    DetectSettings& detect = settings_.detect;
    schema.param("min_score", detect.min_score, "Detections below this are dropped.").between(0, 1);
    schema.param("max_candidates", detect.top, "Detections per class that enter suppression.").between(1, 100000);
    schema.param("nms_iou", detect.nms_iou, "A detection that overlaps a better one by more is suppressed.")
        .between(0, 1);
    schema.param("max_detections", detect.keep, "Detections per image.").between(1, 100000);
  }

  void setup(Setup& setup) {
    require_fields(setup, {"image", "boxes", "labels"});
    settings_.classes = std::ssize(setup.classes());
    if (settings_.classes == 0) throw Refusal("the data has no labelled box\n  `flowrun preview` shows what is read");
    const Value announced = setup.stream[&Stream::fields]["image"][&contract::FieldDescription::size];
    settings_.image = image_size(announced);
    settings_.learns_several_sizes = announced.is_null() && size_.has_value();
    if (announced.is_null() && !size_ && !setup.run[&contract::Run::applies_checkpoint].flag()) {
      setup.warn(
          "it does not know the size of the images, so its priors scale with each batch's\n  with `sizes`, set the "
          "model's `size` to the middle one");
    }
    setup.stream.entry(&Stream::task) = "detection";
    setup.stream.entry(&Stream::host_fields) = Value::list({"boxes", "labels"});
    static const std::map<std::string, const char*> usual{{"vgg16", "hf:timm/vgg16.tv_in1k"},
                                                          {"resnet18", "hf:timm/resnet18.a1_in1k"},
                                                          {"resnet50", "hf:timm/resnet50.a1_in1k"},
                                                          {"squeezenet", "torchvision's squeezenet1_1"}};
    if (usual.contains(settings_.backbone)) setup.stream.entry(&Stream::usual_weights) = usual.at(settings_.backbone);
    // What a classifier's file cannot have. VGG's extra.0 is its fifth block, with fc6 and fc7.
    setup.stream.entry(&Stream::added_layers) =
        Value::list({"backbone.extra", "backbone.map_norms", "backbone.scale_weight"});
    if (settings_.backbone == "vgg16") setup.stream.entry(&Stream::added_layers).append("!backbone.extra.0");
    // Priors that do not fit the maps are refused now, before the run has a folder.
    const PriorPlan& given = settings_.priors;
    const bool checks = setup.run[&contract::Run::checks].flag();
    if (checks || given.sizes.size() + given.steps.size() + given.per_cell.size() > 0) {
      NoServices none;
      const SsdNetwork network(none, settings_);
      if (checks) setup.stream.entry(&Stream::smallest_prior) = network.smallest_prior();
    }
  }

  std::shared_ptr<Network> build(TrainerServices& services) const {
    return std::make_shared<SsdNetwork>(services, settings_);
  }

 private:
  struct NoServices final : TrainerServices {
    at::Tensor dropout(const at::Tensor& input, double /*rate*/, std::string_view /*name*/) override { return input; }
    at::Tensor rows(const at::Tensor& table, const at::Tensor& indexes) override { return table.index({indexes}); }
    Random shared_random(std::string_view /*name*/) const override { return Random(0); }
    at::Tensor batch_norm(const at::Tensor& /*input*/, const BatchNormState& /*state*/, bool /*training*/,
                          bool /*relu*/) override {
      throw Error("this network is not for use");
    }
  };

  Size image_size(const Value& announced) const {
    if (size_) return {*size_, *size_};
    const bool is_small = settings_.backbone == "small";
    if (announced.is_null() && is_small) return {256, 256};
    if (announced.is_null()) {
      throw Refusal(
          "it does not know the size of the images\n  add a `resize` to a fixed size, or set the model's `size`; "
          "with `sizes`, to the least");
    }
    const Size size{int(announced.items().at(0).integer()), int(announced.items().at(1).integer())};
    if (!is_small && std::min(size.width, size.height) < 64) {
      throw Refusal(settings_.backbone + " needs images of at least 64 pixels\n  raise their size");
    }
    return size;
  }

  SsdSettings settings_;
  std::optional<int> size_;
};

}  // namespace
}  // namespace flowrun::models

FLOWRUN_TORCH_STAGE("ssd", flowrun::models::Ssd)
