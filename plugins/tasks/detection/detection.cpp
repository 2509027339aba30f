#include <flowrun/task.hpp>
#include <ranges>

#include "plugins/tasks/class_names.hpp"
#include "plugins/tasks/detection/pairing.hpp"
#include "plugins/tasks/detection/scores.hpp"
#include "plugins/tasks/drawing.hpp"

namespace flowrun::tasks {
namespace {

// From the model's input back to the upright photo.
Box in_original(const Box& box, const Sample& batch, std::int64_t row) {
  const auto size = batch.read("frame_size").row(row).values<const float>();
  const auto at = batch.read("frame_corners").row(row).values<const float>();
  const Affine back = Affine{(double(at[2]) - at[0]) / size[0], (double(at[4]) - at[0]) / size[1], at[0],
                             (double(at[3]) - at[1]) / size[0], (double(at[5]) - at[1]) / size[1], at[1]}
                          .inverse();
  const std::array corners{back({box.x0, box.y0}), back({box.x1, box.y0}), back({box.x0, box.y1}),
                           back({box.x1, box.y1})};
  const auto [left, right] = std::ranges::minmax(corners, {}, &Point::x);
  const auto [top, bottom] = std::ranges::minmax(corners, {}, &Point::y);
  return intersection({float(left.x), float(top.y), float(right.x), float(bottom.y)}, {0, 0, size[0], size[1]});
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
    for (const auto& [box, label, score] : found_on_photo(batch, row)) {
      Value detection = classes_.scored(label, score);
      detection.entry("box") = Value::list({number(box.x0), number(box.y0), number(box.x1), number(box.y1)});
      list.append(std::move(detection));
    }
    return Value::table({{"detections", list}});
  }

  // The best last, so that no other hides its caption.
  void draw(const Sample& batch, std::int64_t row, const Tensor& photo) const {
    const std::vector<Detection> found = found_on_photo(batch, row);
    for (const auto& [box, label, score] : std::views::reverse(found)) {
      if (!std::isnan(score)) Pen::on_photo(photo).box(box, classes_.caption(label, score), label);
    }
  }

  Value show(const Sample& batch, std::int64_t row) const {
    if (!batch.find("detections")) return {};
    constexpr std::size_t most = 50;
    Value list = Value::list();
    for (const auto& [box, label, score] : detections_of(batch, row, classes_.size())) {
      if (score < plausible_score || list.size() == most) continue;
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

 private:
  std::vector<Detection> found_on_photo(const Sample& batch, std::int64_t row) const {
    std::vector<Detection> found = detections_of(batch, row, classes_.size());
    for (Detection& detection : found) detection.box = in_original(detection.box, batch, row);
    std::erase_if(found, [&](const Detection& each) { return each.score < min_score_ || each.box.area() == 0; });
    return found;
  }

  Node node_;
  ClassNames classes_;
  DetectionScores scores_;
  float min_score_ = 0;
  double smallest_prior_ = 0;  // its side in pixels; 0 for a model without priors
};

}  // namespace
}  // namespace flowrun::tasks

FLOWRUN_TASK_STAGE("detection", flowrun::tasks::DetectionTask)
