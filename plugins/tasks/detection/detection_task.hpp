// The task of a model that gives boxes. That of instances builds on it.
#pragma once

#include <flowrun/task.hpp>
#include <ranges>

#include "plugins/tasks/class_names.hpp"
#include "plugins/tasks/detection/pairing.hpp"
#include "plugins/tasks/detection/scores.hpp"
#include "plugins/tasks/scene.hpp"

namespace flowrun::tasks {

// From the model's input back to the upright photo.
inline Box in_original(const Box& box, const OriginalFrame& frame) {
  const Affine back = frame.to_batch.inverse();
  const std::array corners{back({box.x0, box.y0}), back({box.x1, box.y0}), back({box.x0, box.y1}),
                           back({box.x1, box.y1})};
  const auto [left, right] = std::ranges::minmax(corners, {}, &Point::x);
  const auto [top, bottom] = std::ranges::minmax(corners, {}, &Point::y);
  return intersection({float(left.x), float(top.y), float(right.x), float(bottom.y)},
                      {0, 0, float(frame.size.width), float(frame.size.height)});
}

class DetectionTask {
 public:
  static void describe(Schema& schema) {
    schema.summary("Score a model's `detections` by the average precisions of VOC and COCO, and predict boxes.");
  }

  static TaskDisplay display() {
    TaskDisplay shown{.titles = Value::table(
                          {{"map50", "mAP@0.5"}, {"coco_ap", "COCO AP"}, {"ap50", "AP@0.5"}, {"badness", "mistakes"}}),
                      .minor = {"map50_11point", "ap50_11point"}};
    shown.minor.insert(shown.minor.end(), CocoPrecision::names.begin() + 1, CocoPrecision::names.end());
    shown.styles.entry("map50") = {.label = "mAP@0.5", .decimals = 3, .remark = "all-point"};
    for (const std::string& name : shown.minor) shown.styles.entry(name).hidden = true;
    for (const char* name : {"class_loss", "box_loss", "matched_accuracy", "background_accuracy"}) {
      shown.styles.entry(name).hidden = true;
    }
    return shown;
  }

  void setup(Setup& setup) {
    const Value& trained = setup.run[&contract::Run::trained];
    node_ = setup.node;
    classes_ = {trained[&contract::Stream::classes].texts()};
    scores_ = DetectionScores(classes_.distinct);
    min_score_ = float(get_key(setup.run, &contract::Run::min_score).value_or(plausible_score));
    smallest_prior_ = get_key(trained, &contract::Stream::smallest_prior).value_or(0);
  }

  static Value goals() {
    Value goals = Value::table({{"map50", "max"}, {"map50_11point", "max"}});
    for (const char* name : CocoPrecision::names) goals.entry(name) = "max";
    return goals;
  }

  void add(const Sample& batch) { scores_.add(batch); }
  Charts charts() const { return scores_.charts(); }
  std::vector<double> badness(const Sample& batch) const { return mistakes_of(batch, classes_.size()); }
  Value finish() { return std::exchange(scores_, DetectionScores(classes_.distinct)).metrics(); }

  Value predict(const Sample& batch, std::int64_t row) const {
    Value list = Value::list();
    for (const Detection& detection : found_on_photo(batch, row)) list.append(prediction_of(detection));
    return Value::table({{"detections", list}});
  }

  // The best last, so that no other hides its caption.
  void draw(const Sample& batch, std::int64_t row, const Tensor& photo) const {
    const std::vector<Detection> found = found_on_photo(batch, row);
    for (const auto& [box, label, score, place] : std::views::reverse(found)) {
      if (!std::isnan(score)) Pen::on_photo(photo).box(box, classes_.caption(label, score), label);
    }
  }

  Value show(const Sample& batch, std::int64_t row) const {
    if (!batch.find("detections")) return {};
    Value list = Value::list();
    for (const auto& [box, label, score, place] : worth_showing(batch, row)) {
      Value detection = classes_.boxed(label, box);
      detection.entry("score") = std::round(100.0 * score) / 100;
      list.append(std::move(detection));
    }
    return Value::table({{"detections", list}});
  }

  // With less than half a prior's area, a box cannot have an IoU of 0.5 with it.
  void check(const Sample& sample) const {
    for (const Box& box : sample.boxes()) {
      if (2 * box.area() >= smallest_prior_ * smallest_prior_) continue;
      node_.report({"box_too_small", Action::noted, sample.file(), 0,
                    formatted("its box at ({:.0f}, {:.0f}) reaches the model as {:.3g} by {:.3g} pixels, too small for "
                              "any prior from {:.3g} up; larger images or smaller priors would fit it",
                              box.x0, box.y0, box.x1 - box.x0, box.y1 - box.y0, smallest_prior_)});
    }
  }

  const ClassNames& classes() const { return classes_; }

  Value prediction_of(const Detection& detection) const {
    const Box& box = detection.box;
    Value told = classes_.scored(detection.label, detection.score);
    told.entry("box") = Value::list({number(box.x0), number(box.y0), number(box.x1), number(box.y1)});
    return told;
  }

  std::vector<Detection> worth_showing(const Sample& batch, std::int64_t row) const {
    constexpr std::size_t most = 50;
    std::vector<Detection> found = detections_of(batch, row, classes_.size());
    std::erase_if(found, [](const Detection& each) { return each.score < plausible_score; });
    found.resize(std::min(found.size(), most));
    return found;
  }

  std::vector<Detection> found_on_photo(const Sample& batch, std::int64_t row) const {
    const std::optional<OriginalFrame> frame = OriginalFrame::of(batch, row);
    if (!frame) {
      throw Refusal("nothing says where the photo lies in the model's input\n  put a `frame` after the decoder");
    }
    std::vector<Detection> found = detections_of(batch, row, classes_.size());
    for (Detection& detection : found) detection.box = in_original(detection.box, *frame);
    std::erase_if(found, [&](const Detection& each) { return each.score < min_score_ || each.box.area() == 0; });
    return found;
  }

 private:
  Node node_;
  ClassNames classes_;
  DetectionScores scores_;
  float min_score_ = 0;
  double smallest_prior_ = 0;  // its side in pixels; 0 for a model without priors
};

}  // namespace flowrun::tasks
