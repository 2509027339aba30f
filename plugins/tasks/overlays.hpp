// Class maps, masks and keypoints, painted onto RGB pictures. A map or a mask is stretched to the picture's size.
#pragma once

#include <flowrun/sample.hpp>
#include <set>

#include "formats/text.hpp"
#include "plugins/tasks/drawing.hpp"

namespace flowrun::tasks {

// A view of an int16 or uint8 tensor [H, W].
template <class T>
cv::Mat_<T> plane_of(const Tensor& tensor) {
  if (tensor.shape.rank() != 2) throw Error("expected a plane [H, W], found " + tensor.shape.text());
  return cv::Mat_<T>(int(tensor.shape[0]), int(tensor.shape[1]), tensor.values<T>().data());
}

using ClassMap = cv::Mat_<std::int16_t>;  // negative where a pixel has no class

// It takes each pixel's centre, which OpenCV's plain `resize` does not.
inline cv::Mat stretched_plane(const cv::Mat& plane, cv::Size size) {
  if (plane.size() == size) return plane;
  cv::Mat result;
  cv::resize(plane, result, size, 0, 0, cv::INTER_NEAREST_EXACT);
  return result;
}

inline cv::Vec3b rgb_of(std::int64_t label) {
  const cv::Scalar color = color_of(label);
  return {std::uint8_t(color[0]), std::uint8_t(color[1]), std::uint8_t(color[2])};
}

inline void tint(cv::Vec3b& pixel, const cv::Vec3b& color) {
  constexpr double opacity = 0.4;
  pixel = pixel * (1 - opacity) + color * opacity;
}

// Each class is tinted and outlined. Pixels without one get dark stripes, which no class has.
inline void paint_classes(cv::Mat& picture, const ClassMap& given) {
  const ClassMap classes = stretched_plane(given, picture.size());
  const int zoom = Pen::on(picture).zoom;
  std::vector<cv::Vec3b> colors;
  for (int y = 0; y < classes.rows; ++y) {
    for (int x = 0; x < classes.cols; ++x) {
      auto& pixel = picture.at<cv::Vec3b>(y, x);
      const std::int16_t label = classes(y, x);
      if (label < 0) {
        pixel = (x + y) / (3 * zoom) % 2 == 0 ? cv::Vec3b::all(40) : pixel;
        continue;
      }
      while (std::ssize(colors) <= label) colors.push_back(rgb_of(std::ssize(colors)));
      const auto differs = [&](int dx, int dy) {
        return classes(std::clamp(y + dy, 0, classes.rows - 1), std::clamp(x + dx, 0, classes.cols - 1)) != label;
      };
      if (differs(zoom, 0) || differs(-zoom, 0) || differs(0, zoom) || differs(0, -zoom)) {
        pixel = colors[std::size_t(label)];
      } else {
        tint(pixel, colors[std::size_t(label)]);
      }
    }
  }
}

// The object is where the uint8 `mask` is not 0. Its outline tells it from a neighbour of its class.
inline void paint_mask(cv::Mat& picture, const cv::Mat& mask, std::int64_t label) {
  const cv::Mat inside = stretched_plane(mask, picture.size()) != 0;
  const cv::Vec3b color = rgb_of(label);
  const cv::Rect around = cv::boundingRect(inside);
  for (int y = around.y; y < around.br().y; ++y) {
    for (int x = around.x; x < around.br().x; ++x) {
      if (inside.at<std::uint8_t>(y, x) != 0) tint(picture.at<cv::Vec3b>(y, x), color);
    }
  }
  cv::Mat core;
  cv::erode(inside, core, cv::Mat(), {-1, -1}, Pen::on(picture).zoom);
  picture.setTo(color_of(label), inside != core);
}

struct KeypointColors {
  cv::Scalar left{0, 220, 255};
  cv::Scalar right{255, 70, 40};
  cv::Scalar other{255, 255, 255};

  // Of a pair, the first is taken for the left one, unless a name says otherwise.
  cv::Scalar of(std::size_t number, const contract::FieldDescription& described) const {
    if (number >= described.mirror.size() || std::cmp_equal(described.mirror[number], number)) return other;
    const std::string name = number < described.names.size() ? lower(described.names[number]) : "";
    if (name.find("left") != std::string::npos || name.starts_with("l_")) return left;
    if (name.find("right") != std::string::npos || name.starts_with("r_")) return right;
    return std::cmp_less(number, described.mirror[number]) ? left : right;
  }
};

// Those of one object, in the picture's pixels. A visible one is a dot, and a hidden one a ring.
inline void paint_keypoints(cv::Mat& picture, std::span<const Keypoint> keypoints,
                            const contract::FieldDescription& described) {
  constexpr int fraction_bits = 4;
  constexpr float unit = 1 << fraction_bits;
  const int zoom = Pen::on(picture).zoom;
  for (std::size_t number = 0; number < keypoints.size(); ++number) {
    const auto [x, y, visibility] = keypoints[number];
    const cv::Rect2f frame(-1, -1, float(picture.cols + 2), float(picture.rows + 2));
    if (visibility <= 0 || !frame.contains(cv::Point2f(x, y))) continue;
    // OpenCV's whole coordinates are the pixels' centres.
    const cv::Point center(cvRound((x - 0.5F) * unit), cvRound((y - 0.5F) * unit));
    const auto disc = [&](float radius, const cv::Scalar& color) {
      cv::circle(picture, center, cvRound(radius * float(zoom) * unit), color, cv::FILLED, cv::LINE_AA, fraction_bits);
    };
    disc(3, {0, 0, 0});
    disc(2.25F, KeypointColors().of(number, described));
    if (visibility < 2) disc(1, {0, 0, 0});
  }
}

// Paints what a batch knows of a sample beside its boxes, onto the picture of its image or raster. Returns the classes
// of its class map, with -1 if that has ignored pixels.
inline std::set<std::int64_t> paint_truth(cv::Mat& picture, const Sample& batch, std::int64_t row,
                                          const ByName<contract::FieldDescription>& fields) {
  const auto covers = [&](const Field& field, std::size_t rank, DType dtype) {
    return field.shape.rank() == rank && field.dtype == dtype && field.shape[rank - 2] == picture.rows &&
           field.shape[rank - 1] == picture.cols;
  };
  std::set<std::int64_t> classes;
  if (const auto map = batch.find(Meaning::class_map); map && covers(*map, 3, DType::of<std::int16_t>())) {
    const ClassMap plane = plane_of<std::int16_t>(batch.read(map->name).row(row));
    paint_classes(picture, plane);
    classes.insert(plane.begin(), plane.end());
  }
  if (const auto stack = batch.find(Meaning::mask); stack && covers(*stack, 4, DType::of<std::uint8_t>())) {
    const Tensor masks = batch.read(stack->name).row(row);
    const std::span<const std::int64_t> labels = labels_in(batch, row);
    for (std::int64_t i = 0; i < masks.shape[0]; ++i) {
      const std::int64_t label = i < std::ssize(labels) ? labels[std::size_t(i)] : 0;
      if (label >= 0) paint_mask(picture, plane_of<std::uint8_t>(masks.row(i)), label);
    }
  }
  if (const auto found = batch.find(Meaning::keypoints); found && found->shape.rank() == 4) {
    const Tensor objects = batch.read(found->name).row(row);
    for (std::int64_t i = 0; i < objects.shape[0]; ++i) {
      paint_keypoints(picture, {static_cast<const Keypoint*>(objects.row(i).data), std::size_t(objects.shape[1])},
                      fields[found->name]);
    }
  }
  return classes;
}

}  // namespace flowrun::tasks
