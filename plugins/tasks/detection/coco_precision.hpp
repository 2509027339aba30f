// COCO's twelve figures: precision at 101 recalls and ten IoUs from 0.5 to 0.95, and recall, by the objects' size and
// by how many of an image's best detections of each class count. docs/metrics.md has the rules.
#pragma once

#include <array>
#include <bitset>
#include <functional>

#include "plugins/tasks/detection/average_precision.hpp"

namespace flowrun::tasks {

// What COCO needs to know of a detection's box, mask or keypoints.
struct Comparison {
  double area = 0;               // its own
  std::vector<double> overlaps;  // with each truth of its image; those of other classes are not read
};

using Compare = std::function<Comparison(const Detection&)>;

class CocoPrecision {
 public:
  // In the order in which pycocotools prints them.
  static constexpr std::array names{"coco_ap",        "coco_ap50",     "coco_ap75",      "coco_ap_small",
                                    "coco_ap_medium", "coco_ap_large", "coco_ar1",       "coco_ar10",
                                    "coco_ar100",     "coco_ar_small", "coco_ar_medium", "coco_ar_large"};

  // Each is a mean over the classes that have an object of its size to find, and none if there is no such class.
  using Result = std::array<std::optional<double>, names.size()>;

  // The recalls that are named after 100 detections are those with `most_per_class`.
  explicit CocoPrecision(std::size_t classes, std::uint32_t most_per_class = 100)
      : classes_(classes), most_per_class_(most_per_class) {}

  // Boxes are in the pixels of the original image. Equal scores rank by `image_id`, and then in the order of the calls.
  void add_image(std::span<const Truth> truths, std::vector<Detection> detections, std::int64_t image_id = 0);

  // The same for something else than boxes.
  void add_image(std::span<const Truth> truths, std::vector<Detection> detections, std::int64_t image_id,
                 const Compare& compare);

  Result result() const;

  // At one IoU, where level 0 is 0.5 and level 5 is 0.75.
  std::optional<double> recall_at(std::size_t level) const;

 private:
  static constexpr std::size_t levels = 10;  // of IoU
  static constexpr std::size_t sizes = 4;    // all, small, medium and large

  using Levels = std::bitset<levels>;

  struct Outcome {
    float score = 0;
    std::uint32_t rank = 0;  // among its image's detections of its class
    std::int64_t image_id = 0;
    std::array<Levels, sizes> right;
    std::array<Levels, sizes> ignored;
  };

  struct Tally {
    std::array<std::int64_t, sizes> objects{};
    std::vector<Outcome> outcomes;
  };

  // `taken` is for each truth, by the image's better detections.
  static void match(std::span<const Truth> truths, std::int64_t label, const Comparison& comparison,
                    std::span<std::array<Levels, sizes>> taken, Outcome& outcome);

  static double precision_at(std::size_t level, std::size_t size, const Tally& sorted);
  static double recall(std::size_t size, std::uint32_t most_detections, const Tally& tally);

  std::vector<Tally> classes_;
  std::uint32_t most_per_class_;
};

}  // namespace flowrun::tasks
