// What the readers of images with boxes share: their keys, and all that follows the parsing of the annotations.
#pragma once

#include <flowrun/stage.hpp>

#include "plugins/read/box_collector.hpp"
#include "plugins/read/box_reach.hpp"
#include "plugins/read/folder.hpp"
#include "plugins/read/frame_choice.hpp"
#include "plugins/read/instance_fields.hpp"
#include "plugins/read/split.hpp"

namespace flowrun::read {

class BoxReader {
 public:
  std::size_t count() const { return samples_.size(); }
  std::span<const std::int64_t> labels(std::int64_t index) const { return samples_.at(std::size_t(index)).labels; }
  void read(std::int64_t index, Sample& sample) const;

 protected:
  void declare(Schema& schema, const std::string& kinds_of_split, const char* usual_coordinates);

  // `class_ids`, for formats that number their classes.
  void declare_class_ids(Schema& schema);
  bool keeps_class_ids() const { return class_ids_ == "declared"; }
  static constexpr const char* merge_remedy = "class_ids = \"by_name\"";

  bool has_relative_coordinates() const { return coordinates_ == "relative"; }

  // The rules for coordinates, masks and keypoints come from the keys.
  BoxCollector make_collector(BoxCollector::Rules rules = {}) const;

  // Gives each sample the fields `crowd`, `area` and `image_id` too, which COCO's scores need. `adopt`
  // does so for the validation of masks and keypoints.
  void add_scoring_fields(Setup& setup);

  // Takes all samples of the chosen split.
  void adopt(std::vector<BoxSample> samples, const ClassTable& table, Setup& setup);

  Split split;
  std::vector<std::string> classes;
  FrameChoice frame;
  InstanceFields instances;
  void (*add_image)(Sample&, const std::filesystem::path&) = add_encoded;  // from a BoxSample's `file`

 private:
  std::string fingerprint(const std::vector<std::string>& names, const Value& run) const;

  std::string other_classes_ = "refuse";
  std::string coordinates_;
  std::string class_ids_ = "by_name";
  bool has_scoring_fields_ = false;
  BoxReach reach_;
  std::vector<BoxSample> samples_;
};

}  // namespace flowrun::read
