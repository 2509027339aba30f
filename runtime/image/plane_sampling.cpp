#include "runtime/image/plane_sampling.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "runtime/image/taps.hpp"

namespace flowrun::runtime {
namespace {

// Whole pixels, from the first to behind the last.
struct PixelBounds {
  int x0, y0, x1, y1;

  explicit PixelBounds(const Region& region)
      : x0(int(region.x0 + 1e-6)),
        y0(int(region.y0 + 1e-6)),
        x1(int(std::ceil(region.x1 - 1e-6))),
        y1(int(std::ceil(region.y1 - 1e-6))) {}
};

bool shows(const Region& window, Point at) {
  return at.x >= window.x0 && at.y >= window.y0 && at.x < window.x1 && at.y < window.y1;
}

template <class T>
const T* source_row(const PlaneJob& job, const PlaneJob::Pair& plane, int y) {
  return reinterpret_cast<const T*>(plane.source) + std::ptrdiff_t(y) * job.view.source_size.width;
}

template <class T>
T* target_row(const PlaneJob& job, const PlaneJob::Pair& plane, int y) {
  return reinterpret_cast<T*>(plane.target) + std::ptrdiff_t(y) * job.size.width;
}

template <class T>
T rounded(float value) {
  if constexpr (std::is_floating_point_v<T>) {
    return value;
  } else {
    constexpr auto least = float(std::numeric_limits<T>::min());
    // From 0 up, so that a cast rounds down.
    const float raised = std::clamp(value, least, float(std::numeric_limits<T>::max())) - least + 0.5F;
    return T(int(raised) + int(least));
  }
}

// All rows take the same columns, and a row that shows what the one above does is a copy of that.
template <class T>
void pick_upright(const PlaneJob& job, const PixelBounds& area) {
  const Region& window = job.view.window;
  std::vector<int> columns;
  int first = area.x0;
  for (int x = area.x0; x < area.x1; ++x) {
    const double at = job.view.to_source({x + 0.5, 0}).x;
    if (at >= window.x0 && at < window.x1) columns.push_back(int(at));
    if (columns.empty()) ++first;
  }
  for (const PlaneJob::Pair& plane : job.planes) {
    for (int y = area.y0, above = -1; y < area.y1; ++y) {
      const double at = job.view.to_source({0, y + 0.5}).y;
      if (at < window.y0 || at >= window.y1) continue;
      T* to = target_row<T>(job, plane, y) + first;
      if (std::exchange(above, int(at)) == int(at)) {
        std::copy_n(to - job.size.width, columns.size(), to);
      } else {
        std::ranges::transform(columns, to, [from = source_row<T>(job, plane, above)](int x) { return from[x]; });
      }
    }
  }
}

template <class T>
void pick_nearest(const PlaneJob& job, const PixelBounds& area) {
  if (keeps_axes(job.view.to_source)) return pick_upright<T>(job, area);
  std::vector<std::pair<int, std::ptrdiff_t>> moves;  // of one row: where to, and where from
  for (int y = area.y0; y < area.y1; ++y) {
    moves.clear();
    for (int x = area.x0; x < area.x1; ++x) {
      const Point at = job.view.to_source({x + 0.5, y + 0.5});
      if (shows(job.view.window, at)) {
        moves.emplace_back(x, std::ptrdiff_t(at.y) * job.view.source_size.width + int(at.x));
      }
    }
    for (const PlaneJob::Pair& plane : job.planes) {
      T* to = target_row<T>(job, plane, y);
      const T* from = source_row<T>(job, plane, 0);
      for (const auto& [place, origin] : moves) to[place] = from[origin];
    }
  }
}

// Down the columns first, which runs at vector speed, and then along the row.
template <class T>
void filter_upright(const PlaneJob& job) {
  const Affine& map = job.view.to_source;
  const Region& window = job.view.window;
  const PixelBounds seen(window);
  const bool is_cubic = job.filter == Filter::bicubic;
  Taps across;
  Taps down;
  compute_taps(
      {map.xx, map.dx - seen.x0, window.x0 - seen.x0, window.x1 - seen.x0, seen.x1 - seen.x0, job.size.width, is_cubic},
      across);
  compute_taps({map.yy, map.dy - seen.y0, window.y0 - seen.y0, window.y1 - seen.y0, seen.y1 - seen.y0, job.size.height,
                is_cubic},
               down);
  std::vector<float> row(std::size_t(seen.x1 - seen.x0));
  for (const PlaneJob::Pair& plane : job.planes) {
    for (int y = 0; y < down.size(); ++y) {
      std::ranges::fill(row, 0);
      for (int k = 0; k < down.count; ++k) {
        const T* from = source_row<T>(job, plane, seen.y0 + down.first[y] + k) + seen.x0;
        const float weight = down.weights[std::size_t(y) * down.count + k];
        for (std::size_t x = 0; x < row.size(); ++x) row[x] += weight * float(from[x]);
      }
      T* to = target_row<T>(job, plane, down.begin + y) + across.begin;
      const float* weights = across.weights.data();
      for (int x = 0; x < across.size(); ++x) {
        float sum = 0;
        for (int k = 0; k < across.count; ++k) sum += *weights++ * row[across.first[x] + k];
        const float share = across.coverage[x] * down.coverage[y];
        to[x] = rounded<T>(share < 1 ? sum * share + float(to[x]) * (1 - share) : sum);
      }
    }
  }
}

// The pixels around one place of one axis, with weights that add up to 1.
class Neighbours {
 public:
  // The filter widens with the `step` from one output pixel to the next.
  Neighbours(double step, int low, int high, bool is_cubic)
      : slope_(1 / std::max(1.0, step)),
        radius_((is_cubic ? 2 : 1) / slope_),
        low_(low),
        high_(high),
        is_cubic_(is_cubic) {}

  void move_to(double at) {
    first = std::max(low_, int(std::floor(at + 0.5 - radius_)));
    weights.resize(std::size_t(std::max(1, std::min(high_, int(at + 0.5 + radius_)) - first)));
    float total = 0;
    for (int pixel = first; float& weight : weights) {
      const auto distance = float(std::abs(pixel++ + 0.5 - at) * slope_);
      total += weight = is_cubic_ ? cubic_weight(distance) : triangle_weight(distance);
    }
    for (float& weight : weights) weight /= total;
  }

  int first = 0;
  std::vector<float> weights;

 private:
  double slope_;
  double radius_;
  int low_;
  int high_;
  bool is_cubic_;
};

template <class T>
void filter_oblique(const PlaneJob& job, const PixelBounds& area) {
  const Affine& map = job.view.to_source;
  const PixelBounds seen(job.view.window);
  Neighbours across(std::hypot(map.xx, map.xy), seen.x0, seen.x1, job.filter == Filter::bicubic);
  Neighbours down(std::hypot(map.yx, map.yy), seen.y0, seen.y1, job.filter == Filter::bicubic);
  for (int y = area.y0; y < area.y1; ++y) {
    for (int x = area.x0; x < area.x1; ++x) {
      const Point at = map({x + 0.5, y + 0.5});
      if (!shows(job.view.window, at)) continue;
      across.move_to(at.x);
      down.move_to(at.y);
      for (const PlaneJob::Pair& plane : job.planes) {
        float sum = 0;
        for (int row = down.first; const float weight : down.weights) {
          const T* from = source_row<T>(job, plane, row++) + across.first;
          for (const float share : across.weights) sum += weight * share * float(*from++);
        }
        target_row<T>(job, plane, y)[x] = rounded<T>(sum);
      }
    }
  }
}

template <class T>
void filter_planes(const PlaneJob& job, const PixelBounds& area) {
  keeps_axes(job.view.to_source) ? filter_upright<T>(job) : filter_oblique<T>(job, area);
}

}  // namespace

void sample_planes(const PlaneJob& job) {
  const Region covered = job.view.area().within(Region::of(job.size));
  if (covered.empty()) return;
  const PixelBounds area(covered);
  if (job.filter == Filter::nearest || is_exact(job.view.to_source)) {
    if (job.dtype.bits == 8) return pick_nearest<std::uint8_t>(job, area);
    if (job.dtype.bits == 16) return pick_nearest<std::uint16_t>(job, area);
    if (job.dtype.bits == 32) return pick_nearest<std::uint32_t>(job, area);
    if (job.dtype.bits == 64) return pick_nearest<std::uint64_t>(job, area);
  }
  if (job.dtype == DType::of<std::uint8_t>()) return filter_planes<std::uint8_t>(job, area);
  if (job.dtype == DType::of<std::uint16_t>()) return filter_planes<std::uint16_t>(job, area);
  if (job.dtype == DType::of<std::int16_t>()) return filter_planes<std::int16_t>(job, area);
  if (job.dtype == DType::of<float>()) return filter_planes<float>(job, area);
  throw Error("planes of " + job.dtype.name() + " cannot be moved");
}

}  // namespace flowrun::runtime
