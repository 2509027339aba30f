#include "runtime/image/oblique.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "runtime/image/instruction_sets.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/image/oblique.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "runtime/image/transpose-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace flowrun::runtime::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> d;
constexpr hn::RebindToSigned<decltype(d)> ints;
using Vector = hn::Vec<decltype(d)>;
constexpr std::size_t lanes = hn::MaxLanes(d);

// Of the lanes from `x` on.
HWY_INLINE Vector position(double first, double step, std::size_t x) {
  return hn::MulAdd(hn::Add(hn::Iota(d, 0), hn::Set(d, float(x))), hn::Set(d, float(step)), hn::Set(d, float(first)));
}

// Returns the pixel that the first weight belongs to.
template <int Taps>
HWY_INLINE hn::Vec<decltype(ints)> weigh(Vector at, int length, Vector (&weights)[Taps]) {
  const Vector half = hn::Set(d, 0.5F);
  const Vector one = hn::Set(d, 1);
  if constexpr (Taps == 1) {
    weights[0] = one;
    return hn::ConvertTo(ints, hn::Clamp(at, hn::Zero(d), hn::Set(d, float(length - 1))));
  } else {
    const Vector center = hn::Sub(hn::Clamp(at, hn::Zero(d), hn::Set(d, float(length))), half);
    const Vector before = hn::Floor(center);
    const Vector t = hn::Sub(center, before);
    const Vector u = hn::Sub(one, t);
    if constexpr (Taps == 2) {
      weights[0] = u;
      weights[1] = t;
    } else {
      const Vector outer = hn::Mul(hn::Mul(t, u), hn::Neg(half));
      weights[0] = hn::Mul(outer, u);
      weights[3] = hn::Mul(outer, t);
      weights[1] = hn::MulAdd(hn::MulSub(t, hn::Set(d, 1.5F), hn::Set(d, 2.5F)), hn::Mul(t, t), one);
      weights[2] = hn::Sub(hn::Sub(one, outer), weights[1]);
    }
    return hn::Sub(hn::ConvertTo(ints, before), hn::Set(ints, Taps / 2 - 1));
  }
}

template <int Byte>
HWY_INLINE Vector level_of(const Vector (&words)[4]) {
  constexpr hn::RebindToUnsigned<decltype(d)> bits;
  auto level = hn::ShiftRight<Byte % 4 * 8>(hn::BitCast(bits, words[Byte / 4]));
  if constexpr (Byte % 4 < 3) level = hn::And(level, hn::Set(bits, 255));
  return hn::ConvertTo(d, hn::BitCast(ints, level));
}

template <int Taps, int Channel>
HWY_INLINE Vector along_row(const Vector (&words)[4], const Vector (&weights)[Taps]) {
  Vector sum = hn::Mul(level_of<Channel>(words), weights[0]);
  if constexpr (Taps > 1) sum = hn::MulAdd(level_of<3 + Channel>(words), weights[1], sum);
  if constexpr (Taps > 2) {
    sum = hn::MulAdd(level_of<6 + Channel>(words), weights[2], sum);
    sum = hn::MulAdd(level_of<9 + Channel>(words), weights[3], sum);
  }
  return sum;
}

// One load of 16 bytes holds all taps of a source row.
template <int Taps>
HWY_FLATTEN void sample_with(const Pixels source, Point first, Point step, std::size_t width, const Planes row) {
  for (std::size_t x = 0; x < width; x += lanes) {
    Vector across[Taps];
    Vector down[Taps];
    const auto left = weigh(position(first.x, step.x, x), source.size.width, across);
    const auto top = weigh(position(first.y, step.y, x), source.size.height, down);
    HWY_ALIGN std::array<std::int32_t, lanes> offsets;
    hn::Store(hn::Add(hn::Mul(top, hn::Set(ints, std::int32_t(source.stride))), hn::Add(left, hn::Add(left, left))),
              ints, offsets.data());
    asm("" : "+m"(offsets));  // loading them is quicker than taking them from the vector one by one
    Vector red = hn::Zero(d);
    Vector green = red;
    Vector blue = red;
#pragma GCC unroll 4
    for (int j = 0; j < Taps; ++j) {
      Vector words[4];
      transpose_words([&](std::size_t lane) { return source.row(j) + offsets[lane]; },
                      [&](std::size_t word, Vector packed) HWY_ATTR { words[word] = packed; });
      red = hn::MulAdd(along_row<Taps, 0>(words, across), down[j], red);
      green = hn::MulAdd(along_row<Taps, 1>(words, across), down[j], green);
      blue = hn::MulAdd(along_row<Taps, 2>(words, across), down[j], blue);
    }
    const auto clamped = [](Vector level)
                             HWY_ATTR { return Taps == 4 ? hn::Clamp(level, hn::Zero(d), hn::Set(d, 255)) : level; };
    hn::StoreU(clamped(red), d, row[0] + x);
    hn::StoreU(clamped(green), d, row[1] + x);
    hn::StoreU(clamped(blue), d, row[2] + x);
  }
}

}  // namespace

void sample_line(const Pixels& source, Filter filter, Point first, Point step, std::size_t width, const Planes& row) {
  const auto kernel = filter == Filter::nearest    ? sample_with<1>
                      : filter == Filter::bilinear ? sample_with<2>
                                                   : sample_with<4>;
  kernel(source, first, step, width, row);
}

// `per_pixel` turns a distance along each axis of the source into output pixels.
void cover_line(const Region& visible, bool is_hard, Point first, Point step, Point per_pixel, std::size_t width,
                float* coverage) {
  const auto inside = [is_hard](Vector at, double low, double high, double scale) HWY_ATTR {
    const Vector from = hn::Sub(at, hn::Set(d, float(low)));
    const Vector to = hn::Sub(hn::Set(d, float(high)), at);
    if (is_hard) return hn::IfThenElseZero(hn::And(hn::Ge(from, hn::Zero(d)), hn::Gt(to, hn::Zero(d))), hn::Set(d, 1));
    const auto half = [&](Vector distance)
                          HWY_ATTR { return hn::Min(hn::Mul(distance, hn::Set(d, float(scale))), hn::Set(d, 0.5F)); };
    return hn::Max(hn::Add(half(from), half(to)), hn::Zero(d));
  };
  for (std::size_t x = 0; x < width; x += lanes) {
    const Vector share = hn::Mul(inside(position(first.x, step.x, x), visible.x0, visible.x1, per_pixel.x),
                                 inside(position(first.y, step.y, x), visible.y0, visible.y1, per_pixel.y));
    hn::StoreU(hn::IfThenElseZero(hn::FirstN(d, width - x), share), d, coverage + x);
  }
}

}  // namespace flowrun::runtime::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowrun::runtime {

HWY_EXPORT(sample_line);
HWY_EXPORT(cover_line);

void ObliqueSampler::start(const Affine& to_source, const Region& visible, Filter filter) {
  to_source_ = to_source;
  visible_ = visible;
  filter_ = filter;
  steps_ = {std::hypot(to_source.xx, to_source.xy), std::hypot(to_source.yx, to_source.yy)};
}

void ObliqueSampler::set_source(const Pixels& source) {
  constexpr std::ptrdiff_t border = 2;
  constexpr std::size_t overrun = 16;
  const auto [width, height] = source.size;
  const std::ptrdiff_t length = std::ptrdiff_t{3} * width;
  const std::ptrdiff_t stride = length + 6 * border;
  std::uint8_t* const first =
      memory_.reserve(std::size_t(stride * (height + 2 * border)) + overrun) + border * stride + 3 * border;
  for (std::ptrdiff_t y = -border; y < height + border; ++y) {
    const std::uint8_t* from = source.row(std::clamp(int(y), 0, height - 1));
    std::uint8_t* to = first + y * stride;
    std::memcpy(to, from, std::size_t(length));
    for (std::ptrdiff_t x = 0; x < 3 * border; x += 3) {
      std::memcpy(to - x - 3, from, 3);
      std::memcpy(to + length + x, from + length - 3, 3);
    }
  }
  source_ = {first, stride, source.size};
}

Columns ObliqueSampler::reach(int y, int width) const {
  const Point first = to_source_({0.5, y + 0.5});
  double begin = 0;
  double end = width;
  const auto narrow = [&](double at, double step, double low, double high) {
    if (std::abs(step) < 1e-12) {
      if (at < low || at > high) end = 0;
      return;
    }
    begin = std::max(begin, std::ceil(std::min((low - at) / step, (high - at) / step)));
    end = std::min(end, std::floor(std::max((low - at) / step, (high - at) / step)) + 1);
  };
  narrow(first.x, to_source_.xx, visible_.x0 - steps_.x / 2, visible_.x1 + steps_.x / 2);
  narrow(first.y, to_source_.yx, visible_.y0 - steps_.y / 2, visible_.y1 + steps_.y / 2);
  return begin < end ? Columns{int(begin), int(end)} : Columns{};
}

void ObliqueSampler::sample(int y, Columns columns, const Planes& row) const {
  HWY_DYNAMIC_DISPATCH(sample_line)(source_, filter_, to_source_({columns.begin + 0.5, y + 0.5}),
                                    {to_source_.xx, to_source_.yx}, columns.size(), row);
}

void ObliqueSampler::measure_coverage(int y, Columns columns, float* coverage) const {
  HWY_DYNAMIC_DISPATCH(cover_line)(visible_, filter_ == Filter::nearest, to_source_({columns.begin + 0.5, y + 0.5}),
                                   {to_source_.xx, to_source_.yx}, {1 / steps_.x, 1 / steps_.y}, columns.size(),
                                   coverage);
}

}  // namespace flowrun::runtime
#endif
