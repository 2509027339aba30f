#include "runtime/image/kernels.hpp"

#include <flowrun/canvases.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "runtime/image/instruction_sets.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/image/kernels.cpp"
#include <hwy/aligned_allocator.h>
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

HWY_INLINE Vector widen(hn::Vec<Bytes> levels) {
  return hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<Floats>(), levels));
}

HWY_INLINE Vector clamp_level(Vector level) { return hn::Clamp(level, hn::Zero(d), hn::Set(d, 255)); }

void apply_matrix(const ColorOp op, const Planes& row, std::size_t width) {
  if (const float* m = op.values; m[1] == 0 && m[2] == 0 && m[4] == 0 && m[6] == 0 && m[8] == 0 && m[9] == 0) {
    return for_each_pixel(row, width, [&](Vector& r, Vector& g, Vector& b) HWY_ATTR {
      r = clamp_level(hn::MulAdd(r, hn::Set(d, op.values[0]), hn::Set(d, op.values[3])));
      g = clamp_level(hn::MulAdd(g, hn::Set(d, op.values[5]), hn::Set(d, op.values[7])));
      b = clamp_level(hn::MulAdd(b, hn::Set(d, op.values[10]), hn::Set(d, op.values[11])));
    });
  }
  for_each_pixel(row, width, [&](Vector& r, Vector& g, Vector& b) HWY_ATTR {
    const auto mix = [r, g, b](const float* m) HWY_ATTR {
      const Vector sum = hn::MulAdd(r, hn::Set(d, m[0]),
                                    hn::MulAdd(g, hn::Set(d, m[1]), hn::MulAdd(b, hn::Set(d, m[2]), hn::Set(d, m[3]))));
      return clamp_level(sum);
    };
    r = mix(op.values);
    g = mix(op.values + 4);
    b = mix(op.values + 8);
  });
}

// Keeps grey pixels, whose chroma is 0, clear of a division by 0.
constexpr float least_chroma = 1e-6F;

// Changes of hue, saturation and value do not affect each other, so one of each can share a pass.
struct HsvChange {
  std::optional<float> degrees;
  std::optional<float> saturation;
  std::optional<float> value;

  // False for another kind of operation, and for a second of one kind.
  bool add(const ColorOp& op) {
    std::optional<float>* const own = op.kind == FLOWRUN_COLOR_HUE          ? &degrees
                                      : op.kind == FLOWRUN_COLOR_SATURATION ? &saturation
                                      : op.kind == FLOWRUN_COLOR_VALUE      ? &value
                                                                            : nullptr;
    if (own == nullptr || own->has_value()) return false;
    *own = op.values[0];
    return true;
  }
};

// Levels are not negative, so their bits sort as they do. Integers are compared sooner, and by more of the processor.
HWY_INLINE Vector larger(Vector a, Vector b) {
  constexpr hn::RebindToSigned<Floats> bits;
  return hn::BitCast(d, hn::Max(hn::BitCast(bits, a), hn::BitCast(bits, b)));
}
HWY_INLINE Vector smaller(Vector a, Vector b) {
  constexpr hn::RebindToSigned<Floats> bits;
  return hn::BitCast(d, hn::Min(hn::BitCast(bits, a), hn::BitCast(bits, b)));
}

// Turns the hue by `sixths` of a turn, from 0 to 1, and writes to `target`. A channel then either rises from the lowest
// of the three or falls from the highest, and which it does shows in the order of the other two. The saturation grows
// until a channel reaches 0, and the value until one reaches 255.
template <bool Turns, bool Brightens>
HWY_FLATTEN void apply_hsv_with(const HsvChange& change, float sixths, const Planes row, const Planes target,
                                std::size_t width) {
  const Vector saturation = hn::Set(d, change.saturation.value_or(1));
  const Vector brightness = hn::Set(d, change.value.value_or(1));
  for (std::size_t x = 0; x < width; x += lanes) {
    const Vector r = hn::LoadU(d, row[0] + x);
    const Vector g = hn::LoadU(d, row[1] + x);
    const Vector b = hn::LoadU(d, row[2] + x);
    const Vector value = larger(r, larger(g, b));
    const Vector chroma = hn::Sub(value, smaller(r, smaller(g, b)));
    Vector top = value;
    Vector gain = smaller(saturation, hn::Div(value, larger(chroma, hn::Set(d, least_chroma))));
    if constexpr (Brightens) {
      const Vector factor = smaller(brightness, hn::Div(hn::Set(d, 255), larger(value, hn::Set(d, least_chroma))));
      gain = hn::Mul(gain, factor);
      top = hn::Mul(top, factor);
    }
    if constexpr (Turns) {
      const Vector spread = hn::Mul(chroma, gain);
      const Vector bottom = larger(hn::Sub(top, spread), hn::Zero(d));
      const Vector rising = hn::MulAdd(spread, hn::Set(d, sixths), bottom);
      const Vector falling = hn::NegMulAdd(spread, hn::Set(d, sixths), top);
      const auto turned = [&](Vector above_next, Vector next_above_last) HWY_ATTR {
        const Vector level = hn::MulAdd(above_next, gain, hn::IfNegativeThenElse(next_above_last, rising, falling));
        return smaller(larger(level, bottom), top);
      };
      const Vector red_green = hn::Sub(r, g);
      const Vector green_blue = hn::Sub(g, b);
      const Vector blue_red = hn::Sub(b, r);
      hn::StoreU(turned(red_green, green_blue), d, target[0] + x);
      hn::StoreU(turned(green_blue, blue_red), d, target[1] + x);
      hn::StoreU(turned(blue_red, red_green), d, target[2] + x);
    } else {
      const auto scaled = [&](Vector level)
                              HWY_ATTR { return larger(hn::NegMulAdd(hn::Sub(value, level), gain, top), hn::Zero(d)); };
      hn::StoreU(scaled(r), d, target[0] + x);
      hn::StoreU(scaled(g), d, target[1] + x);
      hn::StoreU(scaled(b), d, target[2] + x);
    }
  }
}

// A third of a turn passes each channel's level on to the next. Swapping two channels reverses the sense of a turn.
void apply_hsv(const HsvChange& change, Planes row, std::size_t width) {
  const float turns = change.degrees.value_or(0) / 360;
  const float within = 3 * (turns - std::floor(turns));
  const auto thirds = std::size_t(std::floor(within + 0.5F));
  const float sixths = 2 * (within - float(thirds));
  Planes target{row[thirds % 3], row[(thirds + 1) % 3], row[(thirds + 2) % 3]};
  if (sixths < 0) {
    std::swap(row[1], row[2]);
    std::swap(target[1], target[2]);
  }
  constexpr std::array kernels{apply_hsv_with<false, false>, apply_hsv_with<false, true>, apply_hsv_with<true, false>,
                               apply_hsv_with<true, true>};
  kernels[(change.degrees ? 2 : 0) + (change.value ? 1 : 0)](change, std::abs(sixths), row, target, width);
}

void apply_table(const LevelTable& table, const Planes& row, std::size_t width) {
  for (std::size_t channel = 0; channel < 3; ++channel) {
    const std::uint8_t* levels = &table.levels[256 * channel];
    for (std::size_t done = 0; done < width; done += row_padding) {
      float* const values = row[channel] + done;
      const std::size_t count = hwy::RoundUpTo(std::min(row_padding, width - done), lanes);
      std::array<std::uint8_t, row_padding> bytes;
      for (std::size_t x = 0; x < count; x += lanes) {
        hn::StoreU(hn::DemoteTo(Bytes(), hn::NearestInt(hn::LoadU(d, values + x))), Bytes(), &bytes[x]);
      }
      for (std::size_t x = 0; x < count; ++x) bytes[x] = levels[bytes[x]];
      for (std::size_t x = 0; x < count; x += lanes) hn::StoreU(widen(hn::LoadU(Bytes(), &bytes[x])), d, values + x);
    }
  }
}

}  // namespace

void recolor_row(const Recoloring& colors, const Planes& row, std::size_t width) {
  for (auto op = colors.ops.begin(); op != colors.ops.end();) {
    if (HsvChange change; change.add(*op)) {
      ++op;
      while (op != colors.ops.end() && change.add(*op)) ++op;
      apply_hsv(change, row, width);
    } else if (op->kind == FLOWRUN_COLOR_MATRIX) {
      apply_matrix(*op++, row, width);
    } else {
      apply_table(colors.tables[std::size_t(op++->values[0])], row, width);
    }
  }
}

void load_bytes(const std::uint8_t* rgb, std::size_t width, const Planes& planes) {
  const Planes row = planes;
  const auto load = [&](std::size_t x, const std::uint8_t* from) HWY_ATTR {
    hn::Vec<Bytes> red;
    hn::Vec<Bytes> green;
    hn::Vec<Bytes> blue;
    hn::LoadInterleaved3(Bytes(), from, red, green, blue);
    hn::StoreU(widen(red), d, row[0] + x);
    hn::StoreU(widen(green), d, row[1] + x);
    hn::StoreU(widen(blue), d, row[2] + x);
  };
  std::size_t x = 0;
  for (; x + lanes <= width; x += lanes) load(x, rgb + 3 * x);
  if (x == width) return;
  std::array<std::uint8_t, 3 * lanes> tail{};
  std::copy_n(rgb + 3 * x, 3 * (width - x), tail.begin());
  load(x, tail.data());
}

void add_layer(const Planes& planes, const float* coverage, float row_coverage, float opacity, std::size_t width,
               const RowSum& target, std::size_t first) {
  const Planes row = planes;
  const RowSum sum = target;
  for (std::size_t x = 0; x < width; x += lanes) {
    const Vector left = hn::LoadU(d, sum.left + first + x);
    const Vector covered = hn::Mul(hn::LoadU(d, coverage + x), hn::Set(d, row_coverage * opacity));
    const Vector share = opacity < 1 ? hn::Mul(covered, left) : hn::Min(covered, left);
    hn::StoreU(hn::Sub(left, share), d, sum.left + first + x);
    for (std::size_t channel = 0; channel < 3; ++channel) {
      float* const levels = sum.levels[channel] + first + x;
      hn::StoreU(hn::MulAdd(hn::LoadU(d, row[channel] + x), share, hn::LoadU(d, levels)), d, levels);
    }
  }
}

void add_fill(const RowSum& target, const Color& color, std::size_t width, const Planes& planes) {
  const Planes row = planes;
  const RowSum sum = target;
  const Color fill = color;
  for (std::size_t x = 0; x < width; x += lanes) {
    const Vector left = hn::LoadU(d, sum.left + x);
    hn::StoreU(hn::Set(d, 1), d, sum.left + x);
    for (std::size_t channel = 0; channel < 3; ++channel) {
      hn::StoreU(hn::MulAdd(left, hn::Set(d, fill.rgb[channel]), hn::LoadU(d, sum.levels[channel] + x)), d,
                 row[channel] + x);
      hn::StoreU(hn::Zero(d), d, sum.levels[channel] + x);
    }
  }
}

void fill_row(const Color& color, std::size_t width, const Planes& row) {
  for (std::size_t channel = 0; channel < 3; ++channel) {
    float* const levels = row[channel];
    const Vector level = hn::Set(d, color.rgb[channel]);
    for (std::size_t x = 0; x < width; x += lanes) hn::StoreU(level, d, levels + x);
  }
}

std::array<std::uint64_t, 3> channel_sums(std::span<const std::uint8_t> rgb) {
  const hn::ScalableTag<std::uint8_t> bytes;
  const hn::ScalableTag<std::uint64_t> wide;
  auto reds = hn::Zero(wide);
  auto greens = reds;
  auto blues = reds;
  std::size_t at = 0;
  for (; at + 3 * hn::Lanes(bytes) <= rgb.size(); at += 3 * hn::Lanes(bytes)) {
    auto red = hn::Zero(bytes);
    auto green = red;
    auto blue = red;
    hn::LoadInterleaved3(bytes, rgb.data() + at, red, green, blue);
    reds = hn::Add(reds, hn::SumsOf8(red));
    greens = hn::Add(greens, hn::SumsOf8(green));
    blues = hn::Add(blues, hn::SumsOf8(blue));
  }
  std::array<std::uint64_t, 3> sums{hn::ReduceSum(wide, reds), hn::ReduceSum(wide, greens), hn::ReduceSum(wide, blues)};
  for (; at < rgb.size(); ++at) sums[at % 3] += rgb[at];
  return sums;
}

void stretch_about(std::span<std::uint8_t> levels, float grey, float factor) {
  const auto stretched = [&](hn::Vec<Bytes> old) HWY_ATTR {
    // Adding 0 keeps the product from being fused with the next sum, which would round otherwise than the table does.
    const Vector distance = hn::MulAdd(hn::Set(d, factor), hn::Sub(widen(old), hn::Set(d, grey)), hn::Zero(d));
    const Vector level = hn::Add(hn::Add(hn::Set(d, grey), distance), hn::Set(d, 0.5F));
    return hn::DemoteTo(Bytes(), hn::ConvertTo(hn::RebindToSigned<Floats>(), level));
  };
  std::uint8_t* at = levels.data();
  std::size_t rest = levels.size();
  for (; rest >= lanes; rest -= lanes, at += lanes) hn::StoreU(stretched(hn::LoadU(Bytes(), at)), Bytes(), at);
  hn::StoreN(stretched(hn::LoadN(Bytes(), at, rest)), Bytes(), at, rest);
}

// The smoothed image has the weight 5 in the middle, and 1 for each of the eight neighbours.
void sharpen(const Pixels& source, float factor, std::uint8_t* target) {
  source.copy_to(target);
  const std::ptrdiff_t length = std::ptrdiff_t{3} * source.size.width;
  const float around = (1 - factor) / 13;
  hwy::AlignedVector<float> columns(std::size_t(length) + row_padding);
  for (int y = 1; y + 1 < source.size.height && source.size.width > 2; ++y) {
    const auto levels = [&](int row, std::ptrdiff_t x) HWY_ATTR {
      const auto rest = std::size_t(length - x);
      return widen(rest < lanes ? hn::LoadN(Bytes(), source.row(row) + x, rest)
                                : hn::LoadU(Bytes(), source.row(row) + x));
    };
    for (std::ptrdiff_t x = 0; x < length; x += lanes) {
      hn::Store(hn::Add(hn::Add(levels(y - 1, x), levels(y + 1, x)), levels(y, x)), d, columns.data() + x);
    }
    for (std::ptrdiff_t x = 3; x < length - 3; x += lanes) {
      const float* column = columns.data() + x;
      const Vector nine = hn::Add(hn::Add(hn::LoadU(d, column - 3), hn::LoadU(d, column + 3)), hn::LoadU(d, column));
      const Vector level = hn::MulAdd(nine, hn::Set(d, around), hn::Mul(levels(y, x), hn::Set(d, factor + 4 * around)));
      hn::StoreN(hn::DemoteTo(Bytes(), hn::NearestInt(level)), Bytes(), target + y * length + x,
                 std::size_t(length - 3 - x));
    }
  }
}

}  // namespace flowrun::runtime::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowrun::runtime {

HWY_EXPORT(recolor_row);
HWY_EXPORT(load_bytes);
HWY_EXPORT(add_layer);
HWY_EXPORT(add_fill);
HWY_EXPORT(fill_row);
HWY_EXPORT(channel_sums);
HWY_EXPORT(stretch_about);
HWY_EXPORT(sharpen);

void recolor_row(const Recoloring& colors, const Planes& row, std::size_t width) {
  HWY_DYNAMIC_DISPATCH(recolor_row)(colors, row, width);
}

Color recolored(const Color& color, const Recoloring& colors) {
  std::array<float, row_padding> red{color.rgb[0]};
  std::array<float, row_padding> green{color.rgb[1]};
  std::array<float, row_padding> blue{color.rgb[2]};
  recolor_row(colors, {red.data(), green.data(), blue.data()}, 1);
  return {{red[0], green[0], blue[0]}};
}

void load_bytes(const std::uint8_t* rgb, std::size_t width, const Planes& row) {
  HWY_DYNAMIC_DISPATCH(load_bytes)(rgb, width, row);
}

void add_layer(const Planes& row, const float* coverage, float row_coverage, float opacity, std::size_t width,
               const RowSum& sum, std::size_t x) {
  HWY_DYNAMIC_DISPATCH(add_layer)(row, coverage, row_coverage, opacity, width, sum, x);
}

void add_fill(const RowSum& sum, const Color& fill, std::size_t width, const Planes& row) {
  HWY_DYNAMIC_DISPATCH(add_fill)(sum, fill, width, row);
}

void fill_row(const Color& color, std::size_t width, const Planes& row) {
  HWY_DYNAMIC_DISPATCH(fill_row)(color, width, row);
}

void change_contrast(std::span<std::uint8_t> rgb, float factor) {
  const std::array<std::uint64_t, 3> sums = HWY_DYNAMIC_DISPATCH(channel_sums)(rgb);
  const std::size_t pixels = rgb.size() / 3;
  const auto mean = [&](std::size_t channel) { return float(sums[channel]) / float(pixels); };
  HWY_DYNAMIC_DISPATCH(stretch_about)(rgb, 0.299F * mean(0) + 0.587F * mean(1) + 0.114F * mean(2), factor);
}

void sharpen(const Pixels& source, float factor, std::uint8_t* target) {
  HWY_DYNAMIC_DISPATCH(sharpen)(source, factor, target);
}

}  // namespace flowrun::runtime
#endif
