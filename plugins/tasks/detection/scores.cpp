#include "plugins/tasks/detection/scores.hpp"
#include <flowrun/contracts/batch.hpp>

#include <algorithm>
#include <cmath>

#include "plugins/tasks/charts/precision_recall.hpp"
#include "plugins/tasks/detection/pairing.hpp"
#include "plugins/tasks/outputs.hpp"

namespace flowrun::tasks {
namespace {

// Empty if the batch has no such field. One of another type is the user's own, and not what is meant here.
template <class T>
std::span<const T> optional_row(const Sample& batch, const std::string& name, std::int64_t image,
                                Meaning meaning = Meaning::attribute) {
  const std::optional<Field> field = batch.find(name);
  if (!field || field->meaning != meaning || field->dtype != DType::of<T>()) return {};
  return batch.read(name).row(image).values<const T>();
}

std::vector<Truth> truths_of(const Sample& batch, std::int64_t image) {
  const auto* boxes = static_cast<const Box*>(batch.read("boxes").row(image).data);
  const auto labels = batch.read("labels").row(image).values<const std::int64_t>();
  const auto difficult = optional_row<std::uint8_t>(batch, "difficult", image);
  const auto crowd = optional_row<std::uint8_t>(batch, "crowd", image);
  const auto area = optional_row<float>(batch, "area", image);
  std::vector<Truth> truths;
  for (std::size_t i = 0; i < labels.size() && labels[i] >= 0; ++i) {
    truths.push_back({boxes[i], labels[i], !difficult.empty() && difficult[i] != 0, !crowd.empty() && crowd[i] != 0,
                      area.empty() ? std::nullopt : std::optional<double>(area[i])});
  }
  return truths;
}

// From the model's input to the original's pixels. Of an oblique turn only the scale is undone, since turning upright
// boxes back would widen them once more.
Affine way_back(const Value& maps, std::int64_t image) {
  if (maps.is_null()) return {};
  const auto at = [&](std::size_t i) { return maps.items().at(std::size_t(image)).items().at(i).real(); };
  const Affine map{at(0), at(1), at(2), at(3), at(4), at(5)};
  if (std::abs(map.xx * map.xy) + std::abs(map.yx * map.yy) < 1e-9) return map;
  const double scale = std::sqrt(std::abs(map.determinant()));
  return Affine::scale(scale, scale);
}

// As in `predict`, what lies in the padding does not count. A map that only scales stands for an oblique one.
void clip_to_photo(std::vector<Detection>& detections, const Value& attributes, std::int64_t image,
                   const Affine& back) {
  const Value& sizes = attributes[&contract::Batch::unpadded_sizes];
  if (sizes.is_null()) return;
  const auto [width, height] = from_value<std::array<int, 2>>(sizes.items().at(std::size_t(image)));
  const auto map =
      from_value<std::array<double, 6>>(attributes[&contract::Batch::to_original].items().at(std::size_t(image)));
  if (width == 0 || map[1] != back.xy || map[3] != back.yx) return;
  const Box photo{0, 0, float(width), float(height)};
  for (Detection& detection : detections) detection.box = intersection(detection.box, photo);
  std::erase_if(detections, [](const Detection& detection) { return detection.box.area() == 0; });
}

}  // namespace

Box moved_back(const Box& box, const Affine& map) {
  const auto pixel = [](double exact) {
    return float(std::abs(exact - std::round(exact)) < 1e-3 ? std::round(exact) : exact);
  };
  if (box.area() == 0) return {};
  const Point first = map({box.x0, box.y0});
  const Point last = map({box.x1, box.y1});
  return {pixel(std::min(first.x, last.x)), pixel(std::min(first.y, last.y)), pixel(std::max(first.x, last.x)),
          pixel(std::max(first.y, last.y))};
}

std::vector<Detection> detections_of(const Sample& batch, std::int64_t image, std::size_t classes) {
  const Field field = batch.read("detections");
  if (field.shape.rank() != 3 || field.shape[2] != 6) {
    throw Refusal(formatted("\"detections\" is {}, and should be [samples, K, 6]", field.shape.text()));
  }
  const auto values = field.row(image).values<const float>();
  std::vector<Detection> detections;
  for (std::size_t at = 0; at + 6 <= values.size() && values[at + 5] >= 0; at += 6) {
    if (values[at + 5] >= float(classes)) {
      throw Refusal(
          formatted("a detection has the class {}, and there are {}\n  count them from 0, without a background",
                    values[at + 5], classes));
    }
    const Box box{values[at], values[at + 1], values[at + 2], values[at + 3]};
    detections.push_back({box, std::int64_t(values[at + 5]), values[at + 4], std::ssize(detections)});
  }
  return detections;
}

std::vector<ScoredImage> scored_images_of(const Sample& batch, std::size_t classes) {
  const Value attributes = batch.attributes();
  std::vector<ScoredImage> images;
  for (std::int64_t image = 0; image < batch.read("boxes").shape[0]; ++image) {
    const Affine back = way_back(attributes[&contract::Batch::to_original], image);
    std::vector<Truth> truths = truths_of(batch, image);
    std::vector<Detection> detections = detections_of(batch, image, classes);
    for (Truth& truth : truths) truth.box = moved_back(truth.box, back);
    for (Detection& detection : detections) {
      detection.box = moved_back(detection.box, back);
      if (std::isnan(detection.score)) detection.score = -INFINITY;  // or it would leave the others unsorted
    }
    clip_to_photo(detections, attributes, image, back);
    const auto id = optional_row<std::int64_t>(batch, "image_id", image, Meaning::data);
    images.push_back({std::move(truths), std::move(detections), back, id.empty() ? 0 : id[0]});
  }
  return images;
}

std::vector<double> mistakes_of(const Sample& batch, std::size_t classes) {
  std::vector<double> mistakes;
  for (const ScoredImage& image : scored_images_of(batch, classes)) {
    mistakes.push_back(double(std::ranges::count_if(pair_labels(image.truths, image.detections),
                                                    [](LabelPair pair) { return pair.truth != pair.prediction; })));
  }
  return mistakes;
}

void DetectionScores::add(const Sample& batch) {
  for (const ScoredImage& image : scored_images_of(batch, classes_.size())) {
    voc_.add_image(image.truths, image.detections);
    for (const auto& [truth, prediction] : pair_labels(image.truths, image.detections)) {
      confusion_.add(truth, prediction);
    }
    coco_.add_image(image.truths, image.detections, image.id);
  }
}

contract::Charts DetectionScores::charts() const {
  contract::Plot plot = precision_recall(voc_.classes(), classes_, confusion_.most_confused());
  contract::Matrix matrix = confusion_.matrix(classes_, /*with_background=*/true);
  plot.note = "At an IoU of 0.5. " + plot.note;
  matrix.note = formatted("At an IoU of 0.5, for scores of {} and more. {}", plausible_score, matrix.note);
  return {.plots = {plot}, .matrices = {matrix}};
}

// Classes with no object to find stay out of the means.
Value DetectionScores::metrics() const {
  Value all_point = Value::table();
  Value eleven_point = Value::table();
  for (std::size_t label = 0; label < classes_.size(); ++label) {
    if (const auto result = voc_.of_class(label)) {
      all_point.entry(classes_[label]) = result->all_point;
      eleven_point.entry(classes_[label]) = result->eleven_point;
    }
  }
  Value metrics = Value::table({{"map50", mean_of(all_point)}, {"map50_11point", mean_of(eleven_point)}});
  for (std::size_t i = 0; const std::optional<double>& figure : coco_.result()) {
    metrics.entry(CocoPrecision::names.at(i++)) = figure ? Value(*figure) : Value();
  }
  metrics.entry("ap50") = all_point;
  metrics.entry("ap50_11point") = eleven_point;
  return metrics;
}

}  // namespace flowrun::tasks
