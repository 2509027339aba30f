#include "runtime/image/kernels.hpp"

// Highway compiles this file once per instruction set. These are left out for being slower than, or no different
// from, a neighbour that stays.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_ALL_SVE | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/image/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace flowrun::runtime::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
using Bytes = hn::Rebind<std::uint8_t, Floats>;
constexpr Floats d;
constexpr std::size_t lanes = hn::MaxLanes(d);
constexpr std::size_t cache_line = 64;

HWY_INLINE Vector widen(hn::Vec<Bytes> bytes) {
  return hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<Floats>(), bytes));
}

// `Count` is the number of taps, or 0 where it is only known at run time.
template <std::size_t Count>
void blend_rows_with(const Pixels& source, int first, std::span<const float> weights, float* HWY_RESTRICT blended) {
  const std::size_t count = Count > 0 ? Count : weights.size();
  const std::size_t length = std::size_t(source.size.width) * 3;
  const std::uint8_t* HWY_RESTRICT top = source.row(first);
  const float* HWY_RESTRICT weight = weights.data();
  const std::ptrdiff_t stride = source.stride;
  if (length < lanes) {
    Vector sum = hn::Zero(d);
    for (std::size_t k = 0; k < count; ++k) {
      sum = hn::MulAdd(widen(hn::LoadN(Bytes(), top + std::ptrdiff_t(k) * stride, length)), hn::Set(d, weight[k]), sum);
    }
    return hn::StoreU(sum, d, blended);
  }
  const auto blend_at = [&](std::size_t at) HWY_ATTR {
    Vector sum = hn::Mul(widen(hn::LoadU(Bytes(), top + at)), hn::Set(d, weight[0]));
    for (std::size_t k = 1; k < count; ++k) {
      sum = hn::MulAdd(widen(hn::LoadU(Bytes(), top + std::ptrdiff_t(k) * stride + at)), hn::Set(d, weight[k]), sum);
    }
    hn::StoreU(sum, d, blended + at);
  };
  // A cached image comes from main memory, so the rows that are needed next are fetched along the way.
  const std::uint8_t* ahead = top + std::ptrdiff_t(count + 1) * stride;
  std::size_t x = 0;
  for (; x + cache_line < length; x += cache_line) {
    for (std::size_t k = 0; k < (count + 1) / 2; ++k) __builtin_prefetch(ahead + std::ptrdiff_t(k) * stride + x);
#pragma GCC unroll 16
    for (std::size_t i = 0; i < cache_line; i += lanes) blend_at(x + i);
  }
  for (; x + lanes < length; x += lanes) blend_at(x);
  blend_at(length - lanes);  // overlaps the one before, since the source has no padding
}

// One output pixel in each block of four lanes: red, green, blue, and a lane of no use.
template <std::size_t Count, class Tag>
HWY_INLINE hn::Vec<Tag> filter_pixels(Tag tag, const float* blended, const int* first, const float* weights,
                                      std::size_t count) {
  if constexpr (hn::MaxLanes(tag) == 4) {
    const float* pixel = blended + std::ptrdiff_t{3} * *first;
    auto sum = hn::Mul(hn::LoadU(tag, pixel), hn::Set(tag, weights[0]));
    for (std::size_t k = 1; k < (Count > 0 ? Count : count); ++k) {
      sum = hn::MulAdd(hn::LoadU(tag, pixel + 3 * k), hn::Set(tag, weights[k]), sum);
    }
    return sum;
  } else {
    // The blocks of a vector lie four pixels apart, which is where a transpose within blocks wants them.
    constexpr hn::Half<Tag> half;
    constexpr std::size_t apart = hn::MaxLanes(half);
    return hn::Combine(tag, filter_pixels<Count>(half, blended, first + apart, weights + apart * count, count),
                       filter_pixels<Count>(half, blended, first, weights, count));
  }
}

template <std::size_t Count>
void resample_row_with(const float* HWY_RESTRICT blended, const Taps& columns, const Planes& row) {
  const std::size_t count = Count > 0 ? Count : std::size_t(columns.count);
  const auto width = std::size_t(columns.size());
  const int* HWY_RESTRICT first = columns.first.data();
  const float* HWY_RESTRICT weights = columns.weights.data();
  const auto [red, green, blue] = row;
  std::size_t x = 0;
#if HWY_TARGET != HWY_SCALAR
  constexpr hn::Repartition<double, Floats> pairs;
  for (; x + lanes <= width; x += lanes) {
    const auto pixels = [&](std::size_t i) HWY_ATTR {
      return filter_pixels<Count>(d, blended, first + x + i, weights + (x + i) * count, count);
    };
    const Vector p0 = pixels(0);
    const Vector p1 = pixels(1);
    const Vector p2 = pixels(2);
    const Vector p3 = pixels(3);
    const auto red_green_01 = hn::BitCast(pairs, hn::InterleaveLower(d, p0, p1));
    const auto red_green_23 = hn::BitCast(pairs, hn::InterleaveLower(d, p2, p3));
    const auto blue_01 = hn::BitCast(pairs, hn::InterleaveUpper(d, p0, p1));
    const auto blue_23 = hn::BitCast(pairs, hn::InterleaveUpper(d, p2, p3));
    hn::StoreU(hn::BitCast(d, hn::InterleaveLower(pairs, red_green_01, red_green_23)), d, red + x);
    hn::StoreU(hn::BitCast(d, hn::InterleaveUpper(pairs, red_green_01, red_green_23)), d, green + x);
    hn::StoreU(hn::BitCast(d, hn::InterleaveLower(pairs, blue_01, blue_23)), d, blue + x);
  }
#endif
  for (; x < width; ++x) {
    const float* pixel = blended + std::ptrdiff_t{3} * first[x];
    for (std::size_t channel = 0; channel < 3; ++channel) {
      float sum = 0;
      for (std::size_t k = 0; k < count; ++k) sum += pixel[3 * k + channel] * weights[x * count + k];
      row[channel][x] = sum;
    }
  }
}

template <class Op>
HWY_INLINE void for_each_pixel(const Planes& row, std::size_t width, const Op& op) {
  const auto [red, green, blue] = row;
  for (std::size_t x = 0; x < width; x += lanes) {
    Vector r = hn::LoadU(d, red + x);
    Vector g = hn::LoadU(d, green + x);
    Vector b = hn::LoadU(d, blue + x);
    op(r, g, b);
    hn::StoreU(r, d, red + x);
    hn::StoreU(g, d, green + x);
    hn::StoreU(b, d, blue + x);
  }
}

void apply_matrix(const ColorOp op, const Planes& row, std::size_t width) {
  for_each_pixel(row, width, [&](Vector& r, Vector& g, Vector& b) HWY_ATTR {
    const auto mix = [r, g, b](const float* m) HWY_ATTR {
      const Vector sum = hn::MulAdd(r, hn::Set(d, m[0]),
                                    hn::MulAdd(g, hn::Set(d, m[1]), hn::MulAdd(b, hn::Set(d, m[2]), hn::Set(d, m[3]))));
      return hn::Clamp(sum, hn::Zero(d), hn::Set(d, 255));
    };
    r = mix(op.values);
    g = mix(op.values + 4);
    b = mix(op.values + 8);
  });
}

// Keeps grey pixels, whose chroma is 0, clear of a division by 0.
constexpr float least_chroma = 1e-6F;

// At a fixed hue and value, each channel's distance from the value grows with the saturation, until one reaches 0.
void apply_saturation(float factor, const Planes& row, std::size_t width) {
  for_each_pixel(row, width, [&](Vector& r, Vector& g, Vector& b) HWY_ATTR {
    const Vector value = hn::Max(r, hn::Max(g, b));
    const Vector chroma = hn::Max(hn::Sub(value, hn::Min(r, hn::Min(g, b))), hn::Set(d, least_chroma));
    const Vector gain = hn::Min(hn::Set(d, factor), hn::Div(value, chroma));
    const auto stretch = [&](Vector level)
                             HWY_ATTR { return hn::Max(hn::MulAdd(hn::Sub(level, value), gain, value), hn::Zero(d)); };
    r = stretch(r);
    g = stretch(g);
    b = stretch(b);
  });
}

// The hue is kept in sixths of a turn and multiplied by the chroma, which saves the division.
void apply_hue(float degrees, const Planes& row, std::size_t width) {
  // From 1 to 7, so that the sum with a hue, from -1 to 5, wraps once at most.
  const float sixths = std::fmod(std::fmod(degrees / 60 - 1, 6.0F) + 6, 6.0F) + 1;
  for_each_pixel(row, width, [&](Vector& r, Vector& g, Vector& b) HWY_ATTR {
    const Vector value = hn::Max(r, hn::Max(g, b));
    const Vector least = hn::Min(r, hn::Min(g, b));
    const Vector chroma = hn::Sub(value, least);
    const Vector twice = hn::Add(chroma, chroma);
    const Vector fourfold = hn::Add(twice, twice);
    Vector hue = hn::IfThenElse(hn::Eq(value, g), hn::Add(hn::Sub(b, r), twice), hn::Add(hn::Sub(r, g), fourfold));
    hue = hn::MulAdd(chroma, hn::Set(d, sixths), hn::IfThenElse(hn::Eq(value, r), hn::Sub(g, b), hue));
    const Vector turn = hn::Add(twice, fourfold);
    hue = hn::Sub(hue, hn::IfThenElseZero(hn::Ge(hue, turn), turn));
    const Vector from_green = hn::AbsDiff(hue, twice);
    const Vector from_blue = hn::AbsDiff(hue, fourfold);
    const Vector from_red = hn::Min(hue, hn::Sub(turn, hue));
    const Vector peak = hn::Add(value, chroma);
    r = hn::Clamp(hn::Sub(peak, from_red), least, value);
    g = hn::Clamp(hn::Sub(peak, from_green), least, value);
    b = hn::Clamp(hn::Sub(peak, from_blue), least, value);
  });
}

}  // namespace

void blend_rows(const Pixels& source, int first, std::span<const float> weights, float* blended) {
  constexpr std::array kernels{blend_rows_with<0>, blend_rows_with<1>, blend_rows_with<2>,
                               blend_rows_with<3>, blend_rows_with<4>, blend_rows_with<5>,
                               blend_rows_with<6>, blend_rows_with<7>, blend_rows_with<8>};
  kernels[weights.size() < kernels.size() ? weights.size() : 0](source, first, weights, blended);
}

void resample_row(const float* blended, const Taps& columns, const Planes& row) {
  constexpr std::array kernels{resample_row_with<0>, resample_row_with<1>, resample_row_with<2>,
                               resample_row_with<3>, resample_row_with<4>, resample_row_with<5>,
                               resample_row_with<6>, resample_row_with<7>, resample_row_with<8>};
  const auto count = std::size_t(columns.count);
  kernels[count < kernels.size() ? count : 0](blended, columns, row);
}

void recolor_row(std::span<const ColorOp> ops, const Planes& row, std::size_t width) {
  for (const ColorOp& op : ops) {
    if (op.kind == FLOWRUN_COLOR_MATRIX) apply_matrix(op, row, width);
    if (op.kind == FLOWRUN_COLOR_SATURATION) apply_saturation(op.values[0], row, width);
    if (op.kind == FLOWRUN_COLOR_HUE) apply_hue(op.values[0], row, width);
  }
}

void store_floats(const Planes& row, std::size_t width, const Scaling& scaling, const Planes& target) {
  for (std::size_t channel = 0; channel < 3; ++channel) {
    const float* HWY_RESTRICT from = row[channel];
    float* HWY_RESTRICT to = target[channel];
    const Vector gain = hn::Set(d, scaling.gain[channel]);
    const Vector offset = hn::Set(d, scaling.offset[channel]);
    const auto scaled = [&](std::size_t x) HWY_ATTR { return hn::MulAdd(hn::LoadU(d, from + x), gain, offset); };
    if (width < lanes) {
      hn::StoreN(scaled(0), d, to, width);
      continue;
    }
    for (std::size_t x = 0; x + lanes < width; x += lanes) {
      __builtin_prefetch(to + width + x, 1);  // the next row's, which then arrives while that row is computed
      hn::StoreU(scaled(x), d, to + x);
    }
    hn::StoreU(scaled(width - lanes), d, to + width - lanes);
  }
}

void store_bytes(const Planes& row, std::size_t width, std::uint8_t* target) {
  const auto store = [&](std::size_t x, std::uint8_t* to) HWY_ATTR {
    const auto narrow = [x](const float* plane)
                            HWY_ATTR { return hn::DemoteTo(Bytes(), hn::NearestInt(hn::LoadU(d, plane + x))); };
    hn::StoreInterleaved3(narrow(row[0]), narrow(row[1]), narrow(row[2]), Bytes(), to);
  };
  std::size_t x = 0;
  for (; x + lanes <= width; x += lanes) store(x, target + 3 * x);
  std::array<std::uint8_t, 3 * lanes> tail{};
  store(x, tail.data());
  std::copy_n(tail.begin(), 3 * (width - x), target + 3 * x);
}

}  // namespace flowrun::runtime::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowrun::runtime {

HWY_EXPORT(blend_rows);
HWY_EXPORT(resample_row);
HWY_EXPORT(recolor_row);
HWY_EXPORT(store_floats);
HWY_EXPORT(store_bytes);

void blend_rows(const Pixels& source, int first, std::span<const float> weights, float* blended) {
  HWY_DYNAMIC_DISPATCH(blend_rows)(source, first, weights, blended);
}

void resample_row(const float* blended, const Taps& columns, const Planes& row) {
  HWY_DYNAMIC_DISPATCH(resample_row)(blended, columns, row);
}

void recolor_row(std::span<const ColorOp> ops, const Planes& row, std::size_t width) {
  HWY_DYNAMIC_DISPATCH(recolor_row)(ops, row, width);
}

Color recolored(const Color& color, const ColorOp& op) {
  std::array<float, row_padding> red{color.rgb[0]};
  std::array<float, row_padding> green{color.rgb[1]};
  std::array<float, row_padding> blue{color.rgb[2]};
  recolor_row({&op, 1}, {red.data(), green.data(), blue.data()}, 1);
  return {{red[0], green[0], blue[0]}};
}

void store_floats(const Planes& row, std::size_t width, const Scaling& scaling, const Planes& target) {
  HWY_DYNAMIC_DISPATCH(store_floats)(row, width, scaling, target);
}

void store_bytes(const Planes& row, std::size_t width, std::uint8_t* target) {
  HWY_DYNAMIC_DISPATCH(store_bytes)(row, width, target);
}

}  // namespace flowrun::runtime
#endif
