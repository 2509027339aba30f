// The fields `masks` and `keypoints`, which a reader of boxes adds if its keys ask for them.
#pragma once

#include <flowrun/stage.hpp>

#include "formats/digest.hpp"
#include "plugins/read/box_collector.hpp"
#include "plugins/read/keypoint_keys.hpp"

namespace flowrun::read {

class InstanceFields {
 public:
  bool masks = false;
  bool keypoints = false;
  std::string without_mask = "refuse";
  KeypointKeys keys;
  WrittenKeypoints written;  // which the reader sets before `describe`

  void add_to(Schema& schema);

  bool any() const { return masks || keypoints; }

  // Adds the fields to the stream. Refuses samples of which none has what the keys ask for.
  void describe(const std::vector<BoxSample>& samples, Setup& setup);

  void add_to_fingerprint(const std::vector<BoxSample>& samples, Digest& digest) const;

  // For a sample that has its image, its boxes, and the attributes that place those. Returns each mask's area.
  std::vector<float> fill(const BoxSample& own, bool is_relative, Sample& sample) const;

 private:
  contract::FieldDescription keypoint_field_;
  Node node_;
};

}  // namespace flowrun::read
