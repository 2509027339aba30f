#include "plugins/read/box_collector.hpp"

#include <algorithm>
#include <numbers>

#include "formats/bytes.hpp"
#include "formats/checksum.hpp"
#include "formats/formatted.hpp"

namespace flowrun::read {
namespace {

// The upright box around one that is turned about its centre.
Box around_rotated(const Box& box, double degrees) {
  const double angle = degrees * std::numbers::pi / 180;
  const double along = std::abs(std::cos(angle)) / 2;
  const double across = std::abs(std::sin(angle)) / 2;
  const double width = box.x1 - box.x0;
  const double height = box.y1 - box.y0;
  const double x = box.x0 + width / 2;
  const double y = box.y0 + height / 2;
  const double reach_x = width * along + height * across;
  const double reach_y = width * across + height * along;
  return {float(x - reach_x), float(y - reach_y), float(x + reach_x), float(y + reach_y)};
}

void settle_keypoints(std::vector<Keypoint>& keypoints, const Place& place) {
  for (std::size_t i = 0; i < keypoints.size(); ++i) {
    if (!std::isnan(keypoints[i].visibility)) continue;
    place.report("keypoint_not_a_number", Action::skipped, formatted("the keypoint {} is no number, and is absent", i));
    keypoints[i] = {};
  }
  if (std::ranges::count(keypoints, Keypoint{}) == std::ssize(keypoints)) keypoints = std::vector<Keypoint>();
}

}  // namespace

// False if the object is to be left out.
bool BoxCollector::settle_mask(ObjectDetails& details, const Box& box, const std::string& name,
                               const Place& place) const {
  if (rules_.without_mask.empty() || (details.fault.empty() && !details.outline.empty())) return true;
  const std::string problem = formatted("the {} at ({:g}, {:g}) has no mask: {}", name, box.x0, box.y0,
                                        details.fault.empty() ? "it is only a box" : details.fault);
  if (rules_.without_mask == "box") {
    place.report("mask_missing", Action::repaired, problem + "; it gets its whole box");
    details.outline = {};
    return details.outline.add_polygon(
        std::array<double, 8>{box.x0, box.y0, box.x1, box.y0, box.x1, box.y1, box.x0, box.y1}, rules_.is_relative);
  }
  // Such a polygon is a slip of the mouse, as a box without an area is.
  if (rules_.without_mask == "skip" || details.fault == ObjectDetails::faulty_polygon) {
    place.report("mask_missing", Action::skipped, problem);
  } else {
    place.report("mask_missing", Action::refused,
                 problem +
                     "\n  outline it, or set without_mask = \"skip\" to leave such objects out, or \"box\" to "
                     "fill their boxes");
  }
  return false;
}

// Whether the sample has such an object already. Past the first few, hashes spare nearly every search.
bool BoxCollector::is_repeated(const BoxSample& sample, const Box& box, std::int64_t label, bool is_difficult,
                               bool is_crowd, const ObjectDetails& details) {
  constexpr std::size_t few = 32;
  std::size_t end = sample.boxes.size();
  if (end >= few) {
    const std::uint64_t hash = checksum(sample.key) ^ checksum(characters(std::span(&box, 1)));
    if (seen_.insert(hash + std::uint64_t(label)).second) end = few;
  }
  for (std::size_t i = 0; i < end; ++i) {
    if (sample.boxes[i] == box && sample.labels[i] == label && (sample.difficult[i] != 0) == is_difficult &&
        (sample.crowd[i] != 0) == is_crowd && (!rules_.keeps_details || sample.details[i] == details)) {
      return true;
    }
  }
  return false;
}

void BoxCollector::add(BoxSample& sample, const WrittenObject& object, const ClassName& name, const Place& place,
                       ObjectDetails details) {
  const bool is_inclusive = rules_.counts_from_one && !rules_.is_relative;
  const std::optional<Box> repaired = repair_box(object.corners, place, is_inclusive);
  if (!repaired) return;
  Box box = *repaired;
  if (is_inclusive) box = {box.x0 - 1, box.y0 - 1, box.x1, box.y1};
  if (object.rotation != 0) {
    if (rules_.is_relative || std::isnan(object.rotation)) {
      return place.report("box_rotated", Action::refused,
                          formatted("the box has a rotation of {:g}, which needs a number of degrees and corners in "
                                    "pixels\n  export upright boxes",
                                    object.rotation));
    }
    box = around_rotated(box, object.rotation);
    place.report("box_rotated", Action::repaired,
                 formatted("a box is rotated by {:g} degrees, and becomes the upright one around it, ({:g}, {:g}, "
                           "{:g}, {:g})",
                           object.rotation, box.x0, box.y0, box.x1, box.y1));
  }
  const std::optional<std::int64_t> label = classes.add(name, place);
  if (!label || !settle_mask(details, box, name.text, place)) return;
  settle_keypoints(details.keypoints, place);
  const bool is_difficult = object.is_difficult || object.is_crowd;
  if (is_repeated(sample, box, *label, is_difficult, object.is_crowd, details)) {
    place.report("box_twice", rules_.keeps_duplicates ? Action::noted : Action::repaired,
                 formatted("the {} at ({:g}, {:g}, {:g}, {:g}) is there twice, and counts {}", name.text,
                           object.corners[0], object.corners[1], object.corners[2], object.corners[3],
                           rules_.keeps_duplicates ? "twice in the scores, as COCO's tools have it" : "once"));
    if (!rules_.keeps_duplicates) return;
  }
  sample.boxes.push_back(box);
  sample.labels.push_back(*label);
  sample.difficult.push_back(is_difficult ? 1 : 0);
  sample.crowd.push_back(object.is_crowd ? 1 : 0);
  sample.areas.push_back(object.area);
  if (rules_.keeps_details) sample.details.push_back(std::move(details));
}

}  // namespace flowrun::read
