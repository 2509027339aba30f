#include "plugins/read/coco/annotations.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "formats/formatted.hpp"
#include "formats/json_parser.hpp"
#include "formats/text.hpp"
#include "plugins/read/coco/segmentation.hpp"

namespace flowrun::read {
namespace {

// Tables of numbers turn 7 into 7.0.
std::string id_from(std::string_view text) {
  const std::string_view id = trim(text);
  return std::string(id.ends_with(".0") ? id.substr(0, id.size() - 2) : id);
}

bool flag_from(std::string_view text) { return id_from(text) == "1" || lower(trim(text)) == "true"; }

int length_from(std::string_view text) { return int(std::clamp(parse_number(text).value_or(0), 0.0, 1e9)); }

// `mode` is Detectron2's `bbox_mode`, by its number or its name. Without one, a `bbox` is a corner and a size.
void place_box(std::span<const double> bbox, std::string_view mode, WrittenObject& object) {
  mode.remove_prefix(mode.starts_with("BoxMode.") ? mode.find('.') + 1 : 0);
  if (mode == "0" || mode == "2" || mode.starts_with("XYXY_")) {
    if (bbox.size() == 4) object.corners = {bbox[0], bbox[1], bbox[2], bbox[3]};
  } else if (mode.empty() || mode == "1" || mode == "3" || mode.starts_with("XYWH_")) {
    if (bbox.size() == 4) object.corners = {bbox[0], bbox[1], bbox[0] + bbox[2], bbox[1] + bbox[3]};
  } else if (mode == "4" || mode == "XYWHA_ABS") {
    if (bbox.size() != 5) return;
    object.corners = {bbox[0] - bbox[2] / 2, bbox[1] - bbox[3] / 2, bbox[0] + bbox[2] / 2, bbox[1] + bbox[3] / 2};
    object.rotation = bbox[4];
  } else {
    throw Refusal(
        formatted("the `bbox_mode` {} is unknown\n  write 0 for corners, or 1 for a corner and a size", mode));
  }
}

// An image, a category or an annotation, as it is spelt.
struct CocoEntry {
  std::int64_t line = 0;
  std::vector<std::pair<std::string_view, std::string_view>> members;
  std::string_view rotation;                // CVAT keeps a rotated box upright, with its angle among the attributes
  std::vector<std::string_view> bbox;       // of a list, or of the lists in one
  std::vector<std::string_view> keypoints;  // likewise: an object's numbers, or a category's names
  CocoSegmentation segmentation;

  CocoFile::Named named(std::string_view name_key) const {
    CocoFile::Named result{line};
    std::string_view address;  // LVIS has no other name
    for (const auto& [key, text] : members) {
      if (key == "id") result.id = id_from(text);
      if (key == name_key) result.name = trim(text);
      if (key == "width") result.size.width = length_from(text);
      if (key == "height") result.size.height = length_from(text);
      if (key == "coco_url") address = text;
    }
    if (result.name.empty()) result.name = address.substr(address.rfind('/') + 1);
    return result;
  }

  CocoFile::Object object() const {
    CocoFile::Object result{.line = line, .written = {.corners = {NAN, NAN, NAN, NAN}}};
    WrittenObject& written = result.written;
    std::string mode;
    for (const auto& [key, text] : members) {
      if (key == "image_id") result.image = id_from(text);
      if (key == "category_id") result.category = id_from(text);
      if (key == "bbox_mode") mode = id_from(text);
      if (key == "iscrowd") written.is_crowd = flag_from(text);
      if (key == "ignore" || key == "difficult") written.is_difficult = flag_from(text) || written.is_difficult;
      if (key == "area") written.area = float(std::clamp(parse_number(text).value_or(NAN), 0.0, 1e30));
    }
    const std::vector<double> numbers = coordinates_from(bbox.empty() ? segmentation.corners : bbox);
    if (bbox.empty()) {
      written.corners = corners_around(numbers);
    } else {
      written.rotation = parse_number(rotation).value_or(0);
      place_box(numbers, mode, written);
    }
    return result;
  }

  // An object that is only an RLE gets its corners from that.
  ObjectDetails details(CocoFile::Wanted wanted, WrittenObject& written) const {
    ObjectDetails result;
    if (wanted.masks) {
      const std::optional<std::array<double, 4>> corners = segmentation.read_into(result, wanted.is_relative);
      if (corners && bbox.empty()) written.corners = *corners;
    }
    if (keypoints.size() % 3 != 0) {
      throw Refusal(formatted("an object's `keypoints` are {} numbers\n  give each an x, a y and a visibility",
                              keypoints.size()));
    }
    result.keypoints = keypoints_from(coordinates_from(keypoints), 3);
    return result;
  }
};

// The file's lists are at depth 1, their entries at 2, and the entries' members at 3.
class CocoParser final : public JsonParser {
 public:
  CocoParser(std::string text, CocoFile::Wanted wanted) : JsonParser(std::move(text)), wanted_(wanted) {}

  CocoFile result;
  std::set<std::string_view> lists;

 private:
  void on_key(std::string_view key) override { key_ = key; }

  void on_value(Kind kind, std::string_view text, int depth) override {
    // Nearly all of a file is the numbers of its polygons.
    if (kind == Kind::number && depth > 3 && numbers_ != nullptr) return numbers_->push_back(text);
    on_other_value(kind, text, depth);
  }

  [[gnu::noinline]] void on_other_value(Kind kind, std::string_view text, int depth) {
    if (depth == 0 && kind != Kind::table) {
      throw Refusal(formatted("it is {}\n  name a file with `images` and `annotations`",
                              kind == Kind::list ? "a list, as a detector's results are" : "a single value"));
    }
    if (depth == 1) {
      const bool is_known = kind == Kind::list && (key_ == "images" || key_ == "categories" || key_ == "annotations");
      lists.insert(list_ = is_known ? key_ : "");
    } else if (!list_.empty()) {
      add_to_entry(kind, text, depth);
    }
  }

  void add_to_entry(Kind kind, std::string_view text, int depth) {
    if (depth == 2) {
      if (kind != Kind::table) throw Refusal(formatted("an entry of `{}` has no keys\n  export it again", list_));
      entry_.line = line();
      entry_.members.clear();
      entry_.rotation = {};
      entry_.bbox.clear();
      entry_.keypoints.clear();
      entry_.segmentation.clear();
    } else if (depth == 3) {
      entry_.members.emplace_back(key_, text);
      numbers_ = key_ == "bbox" ? &entry_.bbox : key_ == "segmentation" ? &entry_.segmentation.corners : nullptr;
      if (wanted_.keypoints && key_ == "keypoints") numbers_ = &entry_.keypoints;
      if (kind != Kind::list) numbers_ = nullptr;
      is_in_rle_ = wanted_.masks && kind == Kind::table && key_ == "segmentation";
    } else if (numbers_ != nullptr) {
      if (kind != Kind::list) numbers_->push_back(text);
      if (kind == Kind::table) numbers_ = nullptr;
    } else if (depth == 4 && is_in_rle_) {
      CocoSegmentation& rle = entry_.segmentation;
      if (kind == Kind::list) numbers_ = key_ == "counts" ? &rle.counts : key_ == "size" ? &rle.size : nullptr;
      if (kind == Kind::text && key_ == "counts") rle.compressed_counts = text;
    } else if (depth == 4 && key_ == "rotation" && entry_.members.back().first == "attributes") {
      entry_.rotation = text;
    }
  }

  void on_end(int depth) override {
    if (depth == 4 && numbers_ == &entry_.segmentation.corners) entry_.segmentation.ends.push_back(numbers_->size());
    if (depth == 3 || (depth == 4 && is_in_rle_)) numbers_ = nullptr;
    if (depth != 2) return;
    if (list_ == "images") result.images.push_back(entry_.named("file_name"));
    if (list_ == "categories") result.categories.push_back(entry_.named("name"));
    if (list_ == "categories" && wanted_.keypoints) {
      std::vector<std::string>& names = result.keypoint_names.emplace_back();
      for (const std::string_view name : entry_.keypoints) names.emplace_back(trim(name));
    }
    if (list_ != "annotations") return;
    WrittenObject& written = result.objects.emplace_back(entry_.object()).written;
    if (wanted_.masks || wanted_.keypoints) result.details.push_back(entry_.details(wanted_, written));
  }

  CocoFile::Wanted wanted_;
  bool is_in_rle_ = false;
  std::string_view key_;
  std::string_view list_;  // empty within any other member of the file
  CocoEntry entry_;
  std::vector<std::string_view>* numbers_ = nullptr;  // what the open member of `entry_` fills
};

}  // namespace

CocoFile CocoFile::parse(std::string text, const std::string& file, Wanted wanted) {
  CocoParser parser(std::move(text), wanted);
  try {
    parser.parse();
  } catch (const Refusal& refusal) {
    throw Refusal(formatted("{}:{}: {}", file, parser.line(), refusal.what()));
  } catch (const Error& error) {
    throw Refusal(formatted("{}:{}: this is not valid JSON at column {}: {}\n  mend it, or copy or export it again",
                            file, parser.line(), parser.column(), error.what()));
  }
  for (const char* part : {"images", "annotations", "categories"}) {
    if (parser.lists.contains(part)) continue;
    throw Refusal(formatted(
        "{} has no list of `{}`\n  name a COCO file of objects, such as instances_train2017.json, in `annotations`",
        file, part));
  }
  return std::move(parser.result);
}

}  // namespace flowrun::read
