// COCO's figures for masks or for keypoints, from evaluated batches. docs/metrics.md has the rules.
#pragma once

#include "plugins/tasks/detection/scores.hpp"

namespace flowrun::tasks {

// Of one pass. It keeps how each detection has fared, and no mask.
class InstanceScores {
 public:
  static InstanceScores of_masks(std::size_t classes) { return {classes, {}}; }

  // There is at least one sigma.
  static InstanceScores of_keypoints(std::size_t classes, std::vector<double> sigmas) {
    return {classes, std::move(sigmas)};
  }

  // In the order in which pycocotools prints them.
  std::vector<std::string> names() const;

  void add(const Sample& batch);

  // It then begins another pass.
  Value finish();

  // For each image, the sum over its objects of 1 less the best overlap with a plausible detection.
  std::vector<double> shortfalls(const Sample& batch) const;

 private:
  InstanceScores(std::size_t classes, std::vector<double> sigmas);

  bool is_of_masks() const { return sigmas_.empty(); }

  // It also settles the areas of the image's truths, and which of them are owed.
  Compare comparing(const Sample& batch, std::int64_t row, ScoredImage& image) const;

  std::size_t classes_;
  std::vector<double> sigmas_;
  CocoPrecision precision_;
};

}  // namespace flowrun::tasks
