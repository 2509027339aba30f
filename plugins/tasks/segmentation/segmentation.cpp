#include <flowrun/contracts/batch.hpp>
#include <flowrun/task.hpp>
#include <numeric>

#include "plugins/tasks/class_names.hpp"
#include "plugins/tasks/legend.hpp"
#include "plugins/tasks/new_picture.hpp"
#include "plugins/tasks/scene.hpp"
#include "plugins/tasks/segmentation/mask_levels.hpp"
#include "plugins/tasks/segmentation/pixel_scores.hpp"
#include "plugins/tasks/segmentation/segmenter_recipe.hpp"
#include "plugins/tasks/shown_picture.hpp"

namespace flowrun::tasks {
namespace {

class Segmentation {
 public:
  static void describe(Schema& schema) {
    schema.summary(
        "Score a model's `logits` for each pixel by IoU and Dice, at the masks' own size, and predict masks.");
  }

  static TaskDisplay display() {
    TaskDisplay shown{.titles = Value::table({{"miou", "mIoU"},
                                              {"dice", "mean Dice"},
                                              {"pixel_accuracy", "pixel accuracy"},
                                              {"iou_by_class", "IoU"},
                                              {"dice_by_class", "Dice"}})};
    shown.styles.entry("miou") = {.label = "mIoU", .decimals = 3};
    shown.styles.entry("dice") = {.label = "Dice", .decimals = 3};
    shown.styles.entry("pixel_accuracy") = {.label = "pixel accuracy", .decimals = 3};
    shown.titles.entry("badness") = "share of wrong pixels";
    return shown;
  }

  static contract::Recipe recipe(const contract::RecipeRequest& request) { return segmenter_recipe(request); }

  void setup(Setup& setup) {
    const Value& trained = setup.run[&contract::Run::trained];
    node_ = setup.node;
    classes_ = {trained[&contract::Stream::classes].texts()};
    fields_ = get_key(setup.stream, &contract::Stream::fields);
    folder_ = get_key(setup.run, &contract::Run::pictures).value_or("");
    if (!folder_.empty()) levels_ = {classes_.given, get_key(trained, &contract::Stream::fields)["mask"].levels};
  }

  static Value goals() { return Value::table({{"miou", "max"}, {"dice", "max"}, {"pixel_accuracy", "max"}}); }

  void add(const Sample& batch) {
    for (std::int64_t row = 0, rows = batch.read("logits").shape[0]; row < rows; ++row) {
      const std::optional<OriginalMasks> truth = OriginalMasks::of(batch, row);
      if (!truth || truth->planes.size() != 1) {
        throw Refusal("the samples have no class map to score against\n  read this chain's data with `mask_reader`");
      }
      const OriginalMasks::Header& header = truth->header;
      scores_.add(truth->planes[0], classes_of(batch, row).in_original(header.size, header.to_original.inverse()));
    }
  }

  Charts charts() const { return {.matrices = {scores_.matrix(classes_.distinct)}}; }
  Value finish() { return std::exchange(scores_, {}).metrics(classes_.distinct); }

  // At the model's size, as the report shows it.
  std::vector<double> badness(const Sample& batch) const {
    std::vector<double> shares;
    for (std::int64_t row = 0, rows = batch.read("mask").shape[0]; row < rows; ++row) {
      const ClassMap truth = plane_of<std::int16_t>(batch.read("mask").row(row));
      const cv::Mat labelled = truth >= 0;
      const cv::Mat differs = truth != classes_of(batch, row).in_batch();
      shares.push_back(double(cv::countNonZero(differs & labelled)) / std::max(1, cv::countNonZero(labelled)));
    }
    return shares;
  }

  Value predict(const Sample& batch, std::int64_t row) const {
    const ClassMap predicted = classes_on_photo(batch, row);
    const std::vector<double> shares = shares_of(predicted);
    Value prediction = Value::table({{"shares", Value::table()}});
    for (std::size_t label = 0; label < shares.size(); ++label) {
      if (shares[label] > 0) prediction.entry("shares").entry(classes_.distinct[label]) = shares[label];
    }
    const double unseen = cv::countNonZero(predicted == PixelClasses::unseen) / double(predicted.total());
    if (unseen > 0) prediction.entry("unseen") = unseen;
    if (folder_.empty()) return prediction;
    const std::string file = batch.attributes()[&contract::Batch::keys].texts().at(std::size_t(row));
    if (unseen > 0) {
      throw Refusal(formatted(
          "the validation chain crops {:.2g}% of {} away, so its mask would have a hole\n  switch the crop off with "
          "--set CHAIN.NODE.enabled=false, or put a `resize` or a `letterbox` in its place",
          100 * unseen, printable(file)));
    }
    prediction.entry("mask") = save_new_picture(levels_.picture_of(predicted), folder_, file, ".png");
    return prediction;
  }

  void draw(const Sample& batch, std::int64_t row, const Tensor& photo) const {
    const ClassMap predicted = classes_on_photo(batch, row);
    Pen pen = Pen::on_photo(photo);
    paint_classes(pen.image, predicted);
    // On a small photo, the names would hide the classes.
    const int line = 14 * pen.zoom;
    const std::vector<std::int64_t> labels = commonest(shares_of(predicted), std::size_t(pen.image.rows / 4 / line));
    for (int y = 0; const std::int64_t label : labels) {
      pen.tag(classes_.drawable[std::size_t(label)], {0, y += line}, label);
    }
  }

  // The mask, and below it the prediction.
  Value show(const Sample& batch, std::int64_t row) const {
    cv::Mat scene = scene_of(batch, row, fields_);
    if (scene.empty() || !batch.find("mask")) return {};
    const double scale = shown_side / std::max(scene.cols, scene.rows);
    cv::resize(scene, scene, {cvCeil(scene.cols * scale), cvCeil(scene.rows * scale)}, 0, 0,
               scale < 1 ? cv::INTER_AREA : cv::INTER_LINEAR);
    Value shown = Value::table();
    std::set<std::int64_t> present;
    cv::Mat panels;
    const auto add_panel = [&](const ClassMap& classes, const char* key, const char* title) {
      cv::Mat panel = scene.clone();
      paint_classes(panel, classes);
      present.insert(classes.begin(), classes.end());
      cv::copyMakeBorder(panel, panel, 16, 0, 0, 0, cv::BORDER_CONSTANT, cv::Scalar::all(255));
      Pen{panel}.write(title, {2, 12}, cv::Scalar::all(40));
      panels.push_back(panel);
      shown.entry(key) = shares_text(shares_of(classes));
    };
    add_panel(plane_of<std::int16_t>(batch.read("mask").row(row)), "truth", "label");
    if (batch.find("logits")) add_panel(classes_of(batch, row).in_batch(), "prediction", "predicted");
    Legend legend;
    legend.add_classes(present, classes_.drawable);
    show_picture(legend.below(panels), shown, INFINITY);
    return shown;
  }

  void check(const Sample& sample) const {
    if (!sample.find("mask")) return;
    const Field mask = sample.read("mask");
    if (std::ranges::any_of(mask.values<const std::int16_t>(), [](std::int16_t label) { return label >= 0; })) return;
    node_.report(
        {"mask_all_ignored", Action::noted, sample.file(), 0,
         "every pixel of its mask that reaches the model is ignored, so it is neither learnt from nor scored"});
  }

 private:
  PixelClasses classes_of(const Sample& batch, std::int64_t row) const {
    const Field logits = batch.read("logits");
    const Shape& shape = logits.shape;
    const std::optional<Field> mask = batch.find("mask");
    if (logits.dtype != DType::of<float>() || shape.rank() != 4 || shape[1] != std::ssize(classes_.given) ||
        (mask && mask->shape != Shape{shape[0], shape[2], shape[3]})) {
      throw Refusal(formatted(
          "\"logits\" is {} {}, and should be float32 [samples, {}, height, width]\n  let the model give a plane for "
          "each class, of its input's size",
          logits.dtype.name(), shape.text(), classes_.size()));
    }
    return PixelClasses(logits.row(row));
  }

  ClassMap classes_on_photo(const Sample& batch, std::int64_t row) const {
    PixelClasses classes = classes_of(batch, row);
    if (batch.find("frame_mask")) {
      cv::Mat near_image;  // a pixel on its edge may count as padding
      cv::dilate(plane_of<std::uint8_t>(batch.read("frame_mask").row(row)), near_image, cv::Mat());
      classes.keep_to(near_image);
    }
    const std::optional<OriginalFrame> frame = OriginalFrame::of(batch, row);
    ClassMap predicted = frame ? classes.in_original(frame->size, frame->to_batch) : classes.in_batch();
    if (cv::countNonZero(predicted == PixelClasses::undecided) > 0) throw Error("the model's logits are not finite");
    return predicted;
  }

  // By class, of all pixels.
  std::vector<double> shares_of(const ClassMap& classes) const {
    std::vector<double> shares(classes_.size());
    for (const std::int16_t label : classes) {
      if (label >= 0) ++shares.at(std::size_t(label));
    }
    for (double& share : shares) share /= double(classes.total());
    return shares;
  }

  // Of those that occur.
  static std::vector<std::int64_t> commonest(const std::vector<double>& shares, std::size_t most) {
    std::vector<std::int64_t> labels(shares.size());
    std::iota(labels.begin(), labels.end(), 0);
    const auto share_of = [&](std::int64_t label) { return shares[std::size_t(label)]; };
    std::erase_if(labels, [&](std::int64_t label) { return share_of(label) == 0; });
    std::ranges::stable_sort(labels, std::greater{}, share_of);
    labels.resize(std::min(labels.size(), most));
    return labels;
  }

  std::string shares_text(const std::vector<double>& shares) const {
    std::vector<std::string> parts;
    for (const std::int64_t label : commonest(shares, 4)) {
      parts.push_back(formatted("{} ({:.1f}%)", classes_.name(label), 100 * shares[std::size_t(label)]));
    }
    return parts.empty() ? "(none)" : join(parts);
  }

  Node node_;
  ClassNames classes_;
  ByName<contract::FieldDescription> fields_;
  std::filesystem::path folder_;  // for the masks; empty unless `predict` has --out
  MaskLevels levels_;
  PixelScores scores_;
};

}  // namespace
}  // namespace flowrun::tasks

FLOWRUN_TASK_STAGE("segmentation", flowrun::tasks::Segmentation)
