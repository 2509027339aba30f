// Average precision as the Pascal VOC challenge defines it, at an IoU of 0.5.
#pragma once

#include <cstdint>
#include <flowrun/geometry.hpp>
#include <optional>
#include <span>
#include <vector>

namespace flowrun::output {

struct Truth {
  Box box;
  std::int64_t label = 0;
  bool difficult = false;  // neither owed nor held against a detector
};

struct Detection {
  Box box;
  std::int64_t label = 0;
  float score = 0;
};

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

 private:
  struct Outcome {
    float score;
    bool right;
  };

  struct Tally {
    std::int64_t objects = 0;
    std::vector<Outcome> outcomes;
  };

  std::vector<Tally> classes_;
};

}  // namespace flowrun::output
