// A detector's metrics, from evaluated batches.
#pragma once

#include <flowrun/sample.hpp>

#include "plugins/tasks/charts/confusion.hpp"
#include "plugins/tasks/detection/coco_precision.hpp"

namespace flowrun::tasks {

// Each row of "detections" is x0, y0, x1, y1, score and class; the class is -1 where it is padding.
std::vector<Detection> detections_of(const Sample& batch, std::int64_t image, std::size_t classes);

// One image of an evaluated batch, in the pixels of its original.
struct ScoredImage {
  std::vector<Truth> truths;  // in the order of the batch's rows
  std::vector<Detection> detections;
  Affine back;  // from the model's input. Of an oblique turn it undoes only the scale.
  std::int64_t id = 0;
};

std::vector<ScoredImage> scored_images_of(const Sample& batch, std::size_t classes);

// A whole pixel comes back whole, whatever float32 has made of it on the way: such boxes often lie right on a bound of
// IoU or of size.
Box moved_back(const Box& box, const Affine& map);

// For each image, its objects that are missed or misnamed, and its plausible detections of nothing.
std::vector<double> mistakes_of(const Sample& batch, std::size_t classes);

// Of one pass.
class DetectionScores {
 public:
  explicit DetectionScores(std::vector<std::string> classes = {})
      : classes_(std::move(classes)), voc_(classes_.size()), coco_(classes_.size()) {}

  void add(const Sample& batch);
  Value metrics() const;
  contract::Charts charts() const;

 private:
  std::vector<std::string> classes_;
  AveragePrecision voc_;
  CocoPrecision coco_;
  Confusion confusion_;
};

}  // namespace flowrun::tasks
