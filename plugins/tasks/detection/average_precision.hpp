// Average precision as the Pascal VOC challenge defines it, at an IoU of 0.5.
#pragma once

#include <cstdint>
#include <flowrun/geometry.hpp>
#include <optional>
#include <span>
#include <vector>

#include "plugins/tasks/charts/class_outcomes.hpp"

namespace flowrun::tasks {

// In double, where the product of whole pixels is exact.
double exact_area(const Box& box);

struct Truth {
  Box box;
  std::int64_t label = 0;
  bool difficult = false;      // neither owed nor held against a detector
  bool crowd = false;          // likewise, for any number of detections inside it
  std::optional<double> area;  // as annotated, if that is not the box's

  bool is_owed() const { return !difficult && !crowd; }

  // The IoU; or for a crowd, the share of the detection that lies inside it.
  double overlap(const Box& detection) const;
};

struct Detection {
  Box box;
  std::int64_t label = 0;
  float score = 0;
  std::int64_t row = 0;  // in its image's outputs
};

// Of one image.
struct VocMatches {
  std::vector<std::pair<Detection, bool>> judged;  // the best first, and whether it is right; without the ignored ones
  std::vector<bool> found;                         // for each truth
};

VocMatches match_voc(std::span<const Truth> truths, std::vector<Detection> detections);

class AveragePrecision {
 public:
  struct Result {
    double all_point = 0;     // the area under the curve, as since VOC2010
    double eleven_point = 0;  // as in VOC2007
  };

  explicit AveragePrecision(std::size_t classes) : classes_(classes) {}

  void add_image(std::span<const Truth> truths, std::vector<Detection> detections);

  // None for a class that has no object to find.
  std::optional<Result> of_class(std::size_t label) const;

  std::span<const ClassOutcomes> classes() const { return classes_; }

 private:
  std::vector<ClassOutcomes> classes_;
};

}  // namespace flowrun::tasks
