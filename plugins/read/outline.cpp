#include "plugins/read/outline.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <vector>

namespace flowrun::read {
namespace {

enum class PartKind : std::uint8_t { polygon, relative_polygon, runs };

// COCO's tools round a polygon's corners to fifths of a pixel, and walk its edges in such steps.
constexpr std::int64_t fifths = 5;
constexpr std::int64_t before_centre = 2;  // the last of a pixel's fifths that lies before its centre
constexpr double billionths = 1e9;         // keeps nine decimals of a relative corner exactly

// Towards zero, as those tools do for a negative number.
std::int64_t rounded(double number) { return std::int64_t(number + 0.5); }  // NOLINT(bugprone-incorrect-roundings)

std::uint64_t with_sign_last(std::int64_t number) { return std::uint64_t(number < 0 ? -2 * number - 1 : 2 * number); }

std::int64_t signed_number(FieldReader& fields) {
  const auto number = std::int64_t(fields.number());
  return number % 2 != 0 ? -(number + 1) / 2 : number / 2;
}

struct FinePoint {
  std::int64_t x = 0;
  std::int64_t y = 0;
};

// The places where a column of pixels enters a shape or leaves it. Each column has an even number.
class Crossings {
 public:
  explicit Crossings(Size size) : size_(size) {}

  void add(std::int64_t column, std::int64_t row) {
    if (column < 0 || column >= size_.width) return;
    places_.push_back({int(column), int(std::clamp<std::int64_t>(row, 0, size_.height))});
  }

  // The edge is a chain of fine points, one for each step along its longer axis. It crosses a column between the two
  // that lie around the column's centre, at the upper of them.
  void add_edge(FinePoint from, FinePoint to) {
    const bool is_steep = std::abs(to.y - from.y) > std::abs(to.x - from.x);
    if (is_steep ? from.y > to.y : from.x > to.x) std::swap(from, to);
    if (from.x == to.x) return;
    const auto width = double(to.x - from.x);
    const auto height = double(to.y - from.y);
    const double slope = is_steep ? width / height : height / width;
    const auto across = [slope, start = double(is_steep ? from.x : from.y)](std::int64_t step) {
      return rounded(start + slope * double(step));
    };
    const std::int64_t end = std::min<std::int64_t>(first_pixel_from(std::max(from.x, to.x)), size_.width);
    for (std::int64_t column = first_pixel_from(std::min(from.x, to.x)); column < end; ++column) {
      const std::int64_t x = fifths * column + before_centre;
      if (!is_steep) {
        add(column, first_pixel_from(std::min(across(x - from.x), across(x - from.x + 1))));
        continue;
      }
      const auto steps = std::views::iota(std::int64_t{1}, to.y - from.y);
      const auto is_before = [&](std::int64_t step) { return (across(step) <= x) == (slope > 0); };
      add(column, first_pixel_from(from.y + *std::ranges::partition_point(steps, is_before) - 1));
    }
  }

  // Adds the shape to the plane, and forgets it. Returns how many pixels are new.
  std::int64_t fill(std::span<std::uint8_t> plane) {
    if (places_.empty()) return 0;
    const auto [left, right] = std::ranges::minmax(places_, {}, &Pixel::x);
    const auto [top, bottom] = std::ranges::minmax(places_, {}, &Pixel::y);
    const std::size_t width = std::size_t(right.x - left.x) + 1;
    std::vector<std::uint8_t> flips(width * (std::size_t(bottom.y - top.y) + 1));
    for (const auto [x, y] : places_) flips[std::size_t(y - top.y) * width + std::size_t(x - left.x)] ^= 1U;
    places_.clear();
    std::int64_t added = 0;
    std::uint8_t* inside = flips.data();
    for (int y = top.y; y < bottom.y; ++y, inside += width) {
      added += fill_row(inside, inside + width, &plane[std::size_t(y) * std::size_t(size_.width) + std::size_t(left.x)],
                        width);
    }
    return added;
  }

 private:
  struct Pixel {
    int x;
    int y;
  };

  // The first whose centre lies beyond this fine point.
  static std::int64_t first_pixel_from(std::int64_t fine) {
    return std::max<std::int64_t>(fine + fifths - 1 - before_centre, 0) / fifths;
  }

  static std::uint32_t fill_row(const std::uint8_t* inside, std::uint8_t* below, std::uint8_t* pixels,
                                std::size_t width) {
    std::uint32_t added = 0;
    for (std::size_t x = 0; x < width; ++x) {
      const std::uint8_t is_inside = inside[x];
      added += std::uint8_t(is_inside & ~pixels[x]);
      pixels[x] |= is_inside;
      below[x] ^= is_inside;
    }
    return added;
  }

  Size size_;
  std::vector<Pixel> places_;
};

void trace_polygon(FieldReader& fields, bool is_relative, Size size, Crossings& crossings) {
  const auto fine = [&](std::int64_t stored, int side) {
    return is_relative ? rounded(fifths * (double(stored) / billionths * side)) : stored;
  };
  std::vector<FinePoint> corners(fields.number());
  for (FinePoint stored; FinePoint& corner : corners) {
    stored.x += signed_number(fields);
    stored.y += signed_number(fields);
    corner = {fine(stored.x, size.width), fine(stored.y, size.height)};
  }
  for (std::size_t i = 0; i < corners.size(); ++i) crossings.add_edge(corners[i], corners[(i + 1) % corners.size()]);
}

void trace_runs(FieldReader& fields, Size size, Crossings& crossings) {
  const std::int64_t left = signed_number(fields);
  const std::int64_t top = signed_number(fields);
  const auto height = std::int64_t(fields.number());
  std::int64_t end = 0;
  for (std::uint64_t pairs = fields.number(); pairs > 0; --pairs) {
    const std::int64_t begin = end + std::int64_t(fields.number());
    end = begin + std::int64_t(fields.number());
    for (std::int64_t x = begin / height; x * height < end && left + x < size.width; ++x) {
      crossings.add(left + x, top + std::max<std::int64_t>(begin - x * height, 0));
      crossings.add(left + x, top + std::min(end - x * height, height));
    }
  }
}

}  // namespace

bool Outline::add_polygon(std::span<const double> corners, bool is_relative) {
  const auto is_sane = [most = is_relative ? 1e3 : 1e9](double number) { return std::abs(number) <= most; };
  if (corners.size() < 6 || corners.size() % 2 != 0 || !std::ranges::all_of(corners, is_sane)) return false;
  parts_.number(std::uint64_t(is_relative ? PartKind::relative_polygon : PartKind::polygon)).number(corners.size() / 2);
  std::array<std::int64_t, 2> last{};
  for (std::size_t i = 0; i < corners.size(); ++i) {
    const std::int64_t stored = is_relative ? std::llround(corners[i] * billionths) : rounded(fifths * corners[i]);
    parts_.number(with_sign_last(stored - last[i % 2]));
    last[i % 2] = stored;
  }
  parts_.bytes.shrink_to_fit();
  return true;
}

bool Outline::add_runs(std::span<const std::int64_t> runs, Size size, int x, int y) {
  if (size.width <= 0 || size.height <= 0) return false;
  std::int64_t left = std::int64_t{size.width} * size.height;
  for (const std::int64_t run : runs) {
    if (run < 0 || run > left) return false;
    left -= run;
  }
  if (left != 0) return false;
  parts_.number(std::uint64_t(PartKind::runs)).number(with_sign_last(x)).number(with_sign_last(y));
  parts_.number(std::uint64_t(size.height)).number(runs.size() / 2);
  for (const std::int64_t run : runs.first(runs.size() / 2 * 2)) parts_.number(std::uint64_t(run));
  parts_.bytes.shrink_to_fit();
  return true;
}

std::int64_t Outline::draw(Size size, std::span<std::uint8_t> plane) const {
  Crossings crossings(size);
  std::int64_t pixels = 0;
  for (FieldReader fields(parts_.bytes); !fields.done(); pixels += crossings.fill(plane)) {
    if (const auto kind = PartKind(fields.number()); kind == PartKind::runs) {
      trace_runs(fields, size, crossings);
    } else {
      trace_polygon(fields, kind == PartKind::relative_polygon, size, crossings);
    }
  }
  return pixels;
}

std::array<double, 4> corners_around_runs(std::span<const std::int64_t> runs, Size size) {
  std::array<double, 4> corners{NAN, NAN, NAN, NAN};
  std::int64_t end = 0;
  for (std::size_t i = 0; i + 1 < runs.size(); i += 2) {
    const std::int64_t begin = end + runs[i];
    end = begin + runs[i + 1];
    if (begin == end) continue;
    const std::int64_t first = begin / size.height;
    const std::int64_t last = (end - 1) / size.height;
    corners = {std::fmin(corners[0], first), std::fmin(corners[1], first == last ? begin % size.height : 0),
               std::fmax(corners[2], last + 1),
               std::fmax(corners[3], first == last ? (end - 1) % size.height + 1 : size.height)};
  }
  return corners;
}

}  // namespace flowrun::read
