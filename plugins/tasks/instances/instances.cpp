#include <flowrun/task.hpp>
#include <ranges>

#include "plugins/tasks/detection/detection_task.hpp"
#include "plugins/tasks/instances/instance_outputs.hpp"
#include "plugins/tasks/instances/instance_recipe.hpp"
#include "plugins/tasks/instances/instance_scores.hpp"
#include "plugins/tasks/overlays.hpp"
#include "plugins/tasks/shown_picture.hpp"

namespace flowrun::tasks {
namespace {

class InstancesTask {
 public:
  static void describe(Schema& schema) {
    schema.summary(
        "Score a model's `detections`, with their `detection_masks` or `detection_keypoints`, as COCO does, and "
        "predict "
        "them at the photo's size.");
  }

  static TaskDisplay display() {
    TaskDisplay shown = DetectionTask::display();
    shown.titles.entry("coco_ap") = "box AP";
    shown.styles.entry("coco_ap") = {.label = "box AP", .decimals = 3};
    shown.styles.entry("map50").hidden = true;
    for (const auto& [names, title] : {std::pair(InstanceScores::of_masks(0).names(), "mask AP"),
                                       std::pair(InstanceScores::of_keypoints(0, {1}).names(), "keypoint AP")}) {
      shown.titles.entry(names[0]) = title;
      shown.styles.entry(names[0]) = {.label = title, .decimals = 3};
      for (const std::string& name : std::span(names).subspan(1)) {
        shown.minor.push_back(name);
        shown.styles.entry(name).hidden = true;
      }
    }
    return shown;
  }

  static contract::Recipe recipe(const contract::RecipeRequest& request) { return instance_recipe(request); }

  void setup(Setup& setup) {
    constexpr double usual_sigma = 0.067;  // the mean of COCO's seventeen
    boxes_.setup(setup);
    fields_ = get_key(setup.stream, &contract::Stream::fields);
    const Value& trained = setup.run[&contract::Run::trained];
    const ByName<contract::FieldDescription> learnt = get_key(trained, &contract::Stream::fields);
    const std::vector<std::string> parts = get_key(trained, &contract::Stream::detects).value_or(learnt.keys());
    const auto gives = [&](const std::string& part) {
      const bool is_given = std::ranges::count(parts, part) > 0;
      if (is_given && fields_.contains("boxes") && !fields_.contains(part)) {
        throw Refusal(formatted("the model gives {0}, and this chain has none\n  give its reader `{0} = true`", part));
      }
      return is_given;
    };
    has_masks_ = gives("masks");
    if (has_masks_) scores_.push_back(InstanceScores::of_masks(boxes_.classes().size()));
    if (!gives("keypoints")) return;
    keypoints_ = learnt["keypoints"];
    if (keypoints_.names.empty() || (fields_.contains("keypoints") && fields_["keypoints"].names != keypoints_.names)) {
      throw Refusal(
          formatted("the model's keypoints are [{}], and this chain's are [{}]\n  have each reader name the "
                    "same, in the same order",
                    join(keypoints_.names), join(fields_["keypoints"].names)));
    }
    std::vector<double> sigmas = fields_["keypoints"].sigmas;
    if (sigmas.empty()) sigmas.assign(keypoints_.names.size(), usual_sigma);
    scores_.push_back(InstanceScores::of_keypoints(boxes_.classes().size(), std::move(sigmas)));
  }

  Value goals() const {
    Value all = Value::table();
    for (const InstanceScores& scores : scores_) {
      for (const std::string& name : scores.names()) all.entry(name) = "max";
    }
    return joined(all, DetectionTask::goals());
  }

  void add(const Sample& batch) {
    boxes_.add(batch);
    for (InstanceScores& scores : scores_) scores.add(batch);
  }

  Value finish() {
    Value all = Value::table();
    for (InstanceScores& scores : scores_) all = joined(all, scores.finish());
    return joined(all, boxes_.finish());
  }

  Charts charts() const { return boxes_.charts(); }
  void check(const Sample& sample) const { boxes_.check(sample); }

  std::vector<double> badness(const Sample& batch) const {
    std::vector<double> sums = boxes_.badness(batch);
    for (const InstanceScores& scores : scores_) {
      std::ranges::transform(sums, scores.shortfalls(batch), sums.begin(), std::plus{});
    }
    return sums;
  }

  Value predict(const Sample& batch, std::int64_t row) const {
    const std::vector<Detection> found = boxes_.found_on_photo(batch, row);
    const OriginalFrame frame = OriginalFrame::of(batch, row).value();
    const Affine back = frame.to_batch.inverse();
    Value list = Value::list();
    for (const Detection& detection : found) {
      Value told = boxes_.prediction_of(detection);
      if (has_masks_) {
        told.entry("mask") =
            Value::table({{"size", Value::list({frame.size.height, frame.size.width})},
                          {"counts", detected_mask(batch, row, detection.row, back, frame.size).coco_counts()}});
      }
      for (std::size_t i = 0; const auto& [place, score] : keypoints_of(batch, row, detection, back)) {
        told.entry("keypoints")
            .append(Value::table({{"name", keypoints_.names[i++]},
                                  {"x", number(float(place.x))},
                                  {"y", number(float(place.y))},
                                  {"score", number(score)}}));
      }
      list.append(std::move(told));
    }
    return Value::table({{"detections", list}});
  }

  void draw(const Sample& batch, std::int64_t row, const Tensor& photo) const {
    const Affine back = OriginalFrame::of(batch, row).value().to_batch.inverse();
    paint(Pen::on_photo(photo).image, batch, row, boxes_.found_on_photo(batch, row), back);
    boxes_.draw(batch, row, photo);
  }

  // The page draws the boxes itself.
  Value show(const Sample& batch, std::int64_t row) const {
    Value shown = boxes_.show(batch, row);
    if (const cv::Mat picture = shown.is_null() ? cv::Mat() : scene_of(batch, row, fields_); !picture.empty()) {
      paint(picture, batch, row, boxes_.worth_showing(batch, row), {});
      show_picture(picture, shown);
    }
    return shown;
  }

 private:
  static Value joined(Value first, const Value& second) {
    for (const std::string& key : second.keys()) first.entry(key) = second[key];
    return first;
  }

  // None for a model without them. What is on the left in a mirrored input is on the right in its photo.
  std::vector<ScoredPoint> keypoints_of(const Sample& batch, std::int64_t row, const Detection& detection,
                                        const Affine& map) const {
    if (keypoints_.names.empty()) return {};
    std::vector<ScoredPoint> points = detected_keypoints(batch, row, detection.row, map, keypoints_.names.size());
    for (std::size_t i = 0; map.determinant() < 0 && i < keypoints_.mirror.size(); ++i) {
      if (const auto twin = std::size_t(keypoints_.mirror[i]); twin > i) std::swap(points.at(i), points.at(twin));
    }
    return points;
  }

  // The best last, so that no other hides it.
  void paint(cv::Mat picture, const Sample& batch, std::int64_t row, const std::vector<Detection>& found,
             const Affine& map) const {
    for (const Detection& detection : std::views::reverse(found)) {
      if (has_masks_) {
        const PastedMask mask = detected_mask(batch, row, detection.row, map, {picture.cols, picture.rows});
        cv::Mat whole = cv::Mat::zeros(picture.size(), CV_8U);
        if (!mask.place.empty()) mask.pixels.copyTo(whole(mask.place));
        paint_mask(picture, whole, detection.label);
      }
      std::vector<Keypoint> dots;
      for (const ScoredPoint& point : keypoints_of(batch, row, detection, map)) {
        dots.push_back({float(point.place.x), float(point.place.y), 2});
      }
      paint_keypoints(picture, dots, keypoints_);
    }
  }

  DetectionTask boxes_;
  ByName<contract::FieldDescription> fields_;
  bool has_masks_ = false;
  contract::FieldDescription keypoints_;  // of the training; without names if the model gives none
  std::vector<InstanceScores> scores_;
};

}  // namespace
}  // namespace flowrun::tasks

FLOWRUN_TASK_STAGE("instances", flowrun::tasks::InstancesTask)
