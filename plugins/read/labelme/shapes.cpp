#include "plugins/read/labelme/shapes.hpp"

#include <algorithm>
#include <map>
#include <numbers>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/decode/image_header.hpp"
#include "plugins/decode/opencv_decoding.hpp"

namespace flowrun::read {
namespace {

using Corners = std::array<double, 4>;

// From its centre and a point on it.
std::vector<double> circle_polygon(std::span<const double> points) {
  if (points.size() != 4) return {};
  constexpr int sides = 256;  // it falls short of the radius by under 0.01%
  const double radius = std::hypot(points[2] - points[0], points[3] - points[1]);
  std::vector<double> polygon;
  for (int i = 0; i < sides; ++i) {
    const double angle = 2 * std::numbers::pi * i / sides;
    polygon.insert(polygon.end(), {points[0] + radius * std::cos(angle), points[1] + radius * std::sin(angle)});
  }
  return polygon;
}

// The picture's first pixel lies at the shape's first point.
bool add_picture(const LabelmeFile::Shape& shape, const Corners& corners, Outline& outline) try {
  const std::string png = from_base64(shape.mask, "a mask");
  const decode::Bytes bytes(reinterpret_cast<const std::uint8_t*>(png.data()), png.size());
  const Size size = decode::read_image_header(bytes).size;
  const bool fits =
      std::abs(size.width - (corners[2] - corners[0])) <= 1 && std::abs(size.height - (corners[3] - corners[1])) <= 1;
  if (!fits || double(size.width) * size.height > 256e6 || std::hypot(corners[0], corners[1]) > 1e9) return false;
  const cv::Mat columns = decode::decode_by_opencv(bytes, cv::IMREAD_GRAYSCALE).t();
  std::vector<std::int64_t> runs{0};
  for (const std::uint8_t level : std::span(columns.data, columns.total())) {
    if ((level != 0) != (runs.size() % 2 == 0)) runs.push_back(0);
    ++runs.back();
  }
  return outline.add_runs(runs, size, int(corners[0]), int(corners[1]));
} catch (const Unreadable&) {
  return false;
}

// Returns its corners. A rectangle adds nothing to a mask.
Corners add_shape(const LabelmeFile::Shape& shape, const LabelmeWishes& wishes, ObjectDetails& details) {
  const std::vector<double> points = shape.type == "circle" ? circle_polygon(shape.points) : shape.points;
  Corners corners = corners_around(points);
  if (shape.type == "mask") {
    // Its second point is its last pixel.
    corners = {std::floor(corners[0]), std::floor(corners[1]), std::floor(corners[2]) + 1, std::floor(corners[3]) + 1};
    if (wishes.masks && !add_picture(shape, corners, details.outline)) {
      details.fault = "its `mask` is no PNG of the size of its `points`";
    }
  } else if (wishes.masks && shape.type != "rectangle" && !details.outline.add_polygon(points, wishes.is_relative) &&
             (points.size() > 4 || details.outline.empty())) {
    details.fault = ObjectDetails::faulty_polygon;
  }
  return corners;
}

bool is_an_object(const LabelmeFile::Shape& shape) {
  const std::array types{"rectangle", "polygon", "circle", "mask", "oriented_rectangle", "rotation"};
  return std::ranges::count(types, shape.type) > 0 && !shape.label.empty() && shape.label != "__ignore__" &&
         shape.label != "_background_";
}

// That of its group. A point without a group belongs to the file's only object, or to the one whose box holds it.
LabelmeObject* owner_of(const LabelmeFile::Shape& point, std::vector<LabelmeObject>& objects, const Place& place) {
  std::vector<LabelmeObject*> owners;
  for (LabelmeObject& object : objects) {
    const auto [x0, y0, x1, y1] = object.written.corners;
    const bool holds = point.points[0] >= x0 && point.points[0] <= x1 && point.points[1] >= y0 && point.points[1] <= y1;
    if (point.group.empty() ? holds || objects.size() == 1 : object.first->group == point.group) {
      owners.push_back(&object);
    }
  }
  if (owners.size() == 1) return owners[0];
  if (owners.empty()) {
    place.report("keypoint_without_object", Action::skipped,
                 formatted("the point \"{}\" has no box or polygon {}", point.label,
                           point.group.empty() ? "around it" : "with its group_id"));
  } else {
    place.report("keypoint_ambiguous", Action::refused,
                 formatted("the point \"{}\" could belong to the {} or to the {}\n  give it a group_id that only its "
                           "own object has",
                           point.label, owners[0]->first->label, owners[1]->first->label));
  }
  return nullptr;
}

void add_keypoint(const LabelmeFile::Shape& point, std::span<const std::string> names,
                  std::vector<LabelmeObject>& objects, const Place& place) {
  const auto name = std::ranges::find(names, point.label);
  if (name == names.end()) {
    return place.report("keypoint_unknown", Action::refused,
                        formatted("the point \"{}\" is not in `keypoint_names`\n  {}add it, or rename the point",
                                  point.label, did_you_mean(point.label, names)));
  }
  if (point.points.size() != 2 || std::isnan(point.points[0] + point.points[1])) {
    return place.report("keypoint_not_a_number", Action::skipped,
                        formatted("the point \"{}\" is no pair of numbers", point.label));
  }
  LabelmeObject* owner = owner_of(point, objects, place);
  if (owner == nullptr) return;
  owner->details.keypoints.resize(names.size());
  Keypoint& keypoint = owner->details.keypoints[std::size_t(name - names.begin())];
  const Keypoint found = keypoints_from(std::array{point.points[0], point.points[1], 2.0}, 3)[0];
  if (keypoint != Keypoint{} && keypoint != found) {
    return place.report(
        "keypoint_ambiguous", Action::refused,
        formatted("the {} has two points \"{}\"\n  give each its own name, or its own object's group_id",
                  owner->first->label, point.label));
  }
  keypoint = found;
}

}  // namespace

std::vector<LabelmeObject> objects_of(const LabelmeFile& file, const LabelmeWishes& wishes, Place place) {
  std::vector<LabelmeObject> objects;
  std::map<std::pair<std::string, std::string>, std::size_t> groups;
  for (const LabelmeFile::Shape& shape : file.shapes) {
    place.line = shape.line;
    if (shape.type == "point" && !shape.label.empty()) continue;
    if (!is_an_object(shape)) {
      place.report("shape_unread", Action::skipped, formatted("the {} \"{}\" is no object", shape.type, shape.label));
      continue;
    }
    const std::size_t number =
        shape.group.empty() ? objects.size()
                            : groups.emplace(std::pair(lower(shape.label), shape.group), objects.size()).first->second;
    if (number == objects.size()) objects.push_back({&shape, {{NAN, NAN, NAN, NAN}}});
    LabelmeObject& object = objects[number];
    const Corners own = add_shape(shape, wishes, object.details);
    Corners& all = object.written.corners;
    all = {std::fmin(all[0], own[0]), std::fmin(all[1], own[1]), std::fmax(all[2], own[2]), std::fmax(all[3], own[3])};
    object.written.is_difficult = object.written.is_difficult || shape.is_difficult;
  }
  for (const LabelmeFile::Shape& shape : file.shapes) {
    place.line = shape.line;
    if (shape.type != "point" || shape.label.empty()) continue;
    if (!wishes.keypoints.empty()) {
      add_keypoint(shape, wishes.keypoints, objects, place);
    } else if (objects.empty()) {
      place.report("shape_unread", Action::skipped, formatted("the point \"{}\" is no object", shape.label));
    }
  }
  return objects;
}

}  // namespace flowrun::read
