// Points, boxes and affine maps, in pixels. x runs right and y down, from the top left corner of the first pixel.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>

namespace flowrun {

struct Size {
  int width = 0;
  int height = 0;

  bool operator==(const Size&) const = default;
};

struct Point {
  double x = 0;
  double y = 0;
};

// One row of a field of boxes.
struct Box {
  float x0 = 0;
  float y0 = 0;
  float x1 = 0;
  float y1 = 0;

  float width() const { return x1 - x0; }
  float height() const { return y1 - y0; }
  float area() const { return std::max(width(), 0.0F) * std::max(height(), 0.0F); }
  Point center() const { return {(double(x0) + x1) / 2, (double(y0) + y1) / 2}; }

  bool operator==(const Box&) const = default;
};

// One point of a field of keypoints. An absent one is all zeros.
struct Keypoint {
  float x = 0;
  float y = 0;
  float visibility = 0;  // 0 if it is absent, 1 if it is hidden, 2 if it is visible

  bool operator==(const Keypoint&) const = default;
};

inline Box intersection(const Box& a, const Box& b) {
  return {std::max(a.x0, b.x0), std::max(a.y0, b.y0), std::min(a.x1, b.x1), std::min(a.y1, b.y1)};
}

// Intersection over union.
inline float iou(const Box& a, const Box& b) {
  const float shared = intersection(a, b).area();
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

// x' = xx x + xy y + dx, y' = yx x + yy y + dy
struct Affine {
  double xx = 1;
  double xy = 0;
  double dx = 0;
  double yx = 0;
  double yy = 1;
  double dy = 0;

  static Affine shift(double x, double y) { return {1, 0, x, 0, 1, y}; }
  static Affine scale(double x, double y) { return {x, 0, 0, 0, y, 0}; }
  static Affine mirror_x(double width) { return {-1, 0, width, 0, 1, 0}; }
  static Affine mirror_y(double height) { return {1, 0, 0, 0, -1, height}; }
  static Affine transpose() { return {0, 1, 0, 1, 0, 0}; }

  // Counter-clockwise as the image is seen. Quarter turns are exact.
  static Affine rotation(double degrees, Point center) {
    double cosine = std::cos(degrees * std::numbers::pi / 180);
    double sine = std::sin(degrees * std::numbers::pi / 180);
    if (std::fmod(degrees, 90) == 0) {
      cosine = std::round(cosine);
      sine = std::round(sine);
    }
    return shift(-center.x, -center.y).then({cosine, sine, center.x, -sine, cosine, center.y});
  }

  Point operator()(Point p) const { return {xx * p.x + xy * p.y + dx, yx * p.x + yy * p.y + dy}; }

  Affine then(const Affine& next) const {
    const Point origin = next({dx, dy});
    return {next.xx * xx + next.xy * yx, next.xx * xy + next.xy * yy, origin.x,
            next.yx * xx + next.yy * yx, next.yx * xy + next.yy * yy, origin.y};
  }

  double determinant() const { return xx * yy - xy * yx; }

  Affine inverse() const {
    const double d = determinant();
    return shift(-dx, -dy).then({yy / d, -xy / d, 0, -yx / d, xx / d, 0});
  }

  bool operator==(const Affine&) const = default;
};

}  // namespace flowrun
