#include <array>
#include <flowrun/stage.hpp>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "plugins/demo/scenes.hpp"

namespace flowrun::read {
namespace {

// Clockwise. A figure faces the viewer, so its left hand is on the picture's right.
constexpr std::array limb_names{"head", "left_hand", "left_foot", "right_foot", "right_hand"};
constexpr std::array build_names{"slim", "stout"};

// A star of whole pixels, whose every other corner is the end of a limb.
std::vector<cv::Point> star_in(const cv::Rect& square, bool is_stout, Random& random) {
  const double lean = random.uniform({-20, 20});
  const Point centre{square.x + square.width / 2.0, square.y + square.height / 2.0};
  std::vector<cv::Point> corners;
  for (int corner = 0; corner < 2 * int(limb_names.size()); ++corner) {
    const double reach = corner % 2 == 0 ? random.uniform({0.85, 1}) : is_stout ? 0.6 : 0.33;
    const Affine turn = Affine::rotation(lean - 36 * corner + random.uniform({-8, 8}), centre);
    const Point point = turn({centre.x, centre.y - reach * square.height / 2});
    corners.emplace_back(int(std::lround(point.x)), int(std::lround(point.y)));
  }
  return corners;
}

void paint_star(cv::Mat& image, const std::vector<cv::Point>& corners, Random& random) {
  cv::Scalar color;
  for (int channel = 0; channel < 3; ++channel) color[channel] = random.integer(140, 255);
  // OpenCV counts from the centres of the pixels, and here in halves.
  std::vector<cv::Point> halves(corners.size());
  std::ranges::transform(corners, halves.begin(), [](cv::Point corner) { return 2 * corner - cv::Point(1, 1); });
  cv::fillPoly(image, std::vector<std::vector<cv::Point>>{halves}, color, cv::LINE_AA, 1);
  cv::circle(image, (corners[0] + corners[1] + corners.back()) / 3, 2, cv::Scalar::all(0), cv::FILLED, cv::LINE_AA);
}

Value star_annotation(const std::vector<cv::Point>& corners) {
  Value polygon;
  Value keypoints;
  for (std::size_t i = 0; i < corners.size(); ++i) {
    for (const int number : {corners[i].x, corners[i].y}) polygon.append(number);
    if (i % 2 != 0) continue;
    for (const int number : {corners[i].x, corners[i].y, 2}) keypoints.append(number);
  }
  const cv::Rect box = cv::boundingRect(corners);
  Value annotation = Value::table({{"bbox", Value::list({box.x, box.y, box.width - 1, box.height - 1})},
                                   {"area", cv::contourArea(corners)},
                                   {"iscrowd", 0},
                                   {"keypoints", keypoints},
                                   {"num_keypoints", limb_names.size()}});
  annotation.entry("segmentation").append(polygon);
  return annotation;
}

// Adds its figures to `annotations`.
cv::Mat draw_poses(unsigned number, Random random, Value& annotations) {
  const int width = random.integer(160, 208);
  cv::Mat image(random.integer(144, 176), width, CV_8UC3);
  std::array<int, 3> ground{};
  for (int& level : ground) level = random.integer(20, 100);
  for (std::size_t i = 0; i < image.total() * 3; ++i) image.data[i] = uchar(ground[i % 3] + random.integer(-8, 8));
  std::vector<cv::Rect> taken;
  for (int tries = random.integer(1, 6); tries > 0; --tries) {
    const int side = random.integer(48, 100);
    const cv::Rect square{random.integer(0, image.cols - side), random.integer(0, image.rows - side), side, side};
    if (std::ranges::any_of(taken, [&](const cv::Rect& other) { return !(square & other).empty(); })) continue;
    taken.push_back(square);
    const bool is_stout = random.chance(0.5);
    const std::vector<cv::Point> corners = star_in(square, is_stout, random);
    paint_star(image, corners, random);
    Value annotation = star_annotation(corners);
    annotation.entry("id") = annotations.size() + 1;
    annotation.entry("image_id") = number;
    annotation.entry("category_id") = is_stout ? 2 : 1;
    annotations.append(std::move(annotation));
  }
  return image;
}

// The same figures as labelme has them. Each has a group of its polygon and its points.
Value labelme_file(const Value& image, const std::string& path, const Value& annotations) {
  Value shapes = Value::list();
  const auto add = [&](const char* label, const char* type, const Value& group, std::span<const Value> numbers) {
    Value points;
    for (std::size_t i = 0; i < numbers.size(); i += 2) points.append(Value::list(numbers.subspan(i, 2)));
    shapes.append(Value::table({{"label", label}, {"points", points}, {"group_id", group}, {"shape_type", type}}));
  };
  for (const Value& figure : annotations.items()) {
    if (figure["image_id"] != image["id"]) continue;
    add(build_names.at(std::size_t(figure["category_id"].integer() - 1)), "polygon", figure["id"],
        figure["segmentation"].items()[0].items());
    for (std::size_t i = 0; i < limb_names.size(); ++i) {
      add(limb_names[i], "point", figure["id"], std::span(figure["keypoints"].items()).subspan(3 * i, 2));
    }
  }
  return Value::table(
      {{"shapes", shapes}, {"imagePath", path}, {"imageHeight", image["height"]}, {"imageWidth", image["width"]}});
}

void write_poses(const std::filesystem::path& folder, const std::string& split, unsigned count, const Random& random) {
  Value coco;
  for (int id = 0; const char* name : build_names) {
    coco.entry("categories")
        .append(Value::table({{"id", ++id}, {"name", name}, {"keypoints", Value::list(limb_names)}}));
  }
  for (unsigned number = 1; number <= count; ++number) {
    const std::string name = formatted("{}_{:03}.jpg", split, number);
    const cv::Mat image = draw_poses(number, random.keyed(number), coco.entry("annotations"));
    std::vector<uchar> jpeg;
    cv::imencode(".jpg", image, jpeg, {cv::IMWRITE_JPEG_QUALITY, 90});
    write_text(folder / split / name, {jpeg.begin(), jpeg.end()});
    const Value entry =
        Value::table({{"id", number}, {"file_name", name}, {"width", image.cols}, {"height", image.rows}});
    coco.entry("images").append(entry);
    write_text((folder / "labelme" / split / name).replace_extension(".json"),
               to_json(labelme_file(entry, formatted("../../{}/{}", split, name), coco["annotations"])));
  }
  write_text(folder / formatted("annotations/instances_{}.json", split), to_json(coco));
}

struct DemoPoses {
  int revision = 1;

  void describe(Schema& schema) {
    schema.summary(
        "Write `demo:poses`, generated figures in COCO form, each with a polygon and five keypoints. labelme/ has the "
        "same for labelme. Its splits are "
        "`train` (96) and `val` (24).");
    schema.param("revision", revision, "Goes up when the data changes.");
  }

  void generate(const std::filesystem::path& folder) const {
    const Random random{std::uint64_t(revision)};
    write_poses(folder, "train", 96, random.keyed("train"));
    write_poses(folder, "val", 24, random.keyed("val"));
  }
};

}  // namespace
}  // namespace flowrun::read

FLOWRUN_STAGE("demo_poses", flowrun::read::DemoPoses)
