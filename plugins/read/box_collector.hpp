// Turns objects as annotation files write them into the boxes and labels of samples.
#pragma once

#include <cmath>
#include <unordered_set>

#include "plugins/read/object_details.hpp"
#include "plugins/read/objects.hpp"

namespace flowrun::read {

struct BoxSample {
  std::string key;
  std::string file;     // the image, or whatever is at fault
  std::string problem;  // why it cannot be read
  Size stated_size;     // 0 if the annotation gives none
  std::vector<Box> boxes;
  std::vector<std::int64_t> labels;
  std::vector<std::uint8_t> difficult;
  std::vector<std::uint8_t> crowd;
  std::vector<float> areas;            // as WrittenObject has them
  std::int64_t image_id = 0;           // COCO's, by which equal scores rank
  std::vector<ObjectDetails> details;  // for each box, if the reader gives masks or keypoints
};

struct WrittenObject {
  std::array<double, 4> corners{};
  double rotation = 0;  // about its centre, in degrees
  bool is_difficult = false;
  bool is_crowd = false;
  float area = NAN;  // in pixels; not a number if the file gives none
};

class BoxCollector {
 public:
  struct Rules {
    bool is_relative = false;
    bool counts_from_one = false;  // and includes both ends, as Pascal VOC does
    bool keeps_duplicates = false;
    bool keeps_details = false;
    std::string without_mask;  // that key of the reader, if it gives masks
  };

  BoxCollector(ClassTable table, Rules rules) : classes(std::move(table)), rules_(std::move(rules)) {}

  // The object is repaired, or left out and reported. Its label is still to be renumbered.
  void add(BoxSample& sample, const WrittenObject& object, const ClassName& name, const Place& place,
           ObjectDetails details = {});

  ClassTable classes;

 private:
  bool is_repeated(const BoxSample& sample, const Box& box, std::int64_t label, bool is_difficult, bool is_crowd,
                   const ObjectDetails& details);
  bool settle_mask(ObjectDetails& details, const Box& box, const std::string& name, const Place& place) const;

  Rules rules_;
  std::unordered_set<std::uint64_t> seen_;  // hashes of a sample's key with an object
};

}  // namespace flowrun::read
