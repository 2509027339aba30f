#include "plugins/decode/baseline/kernels.hpp"

#include "plugins/decode/baseline/blocks.hpp"
#include "plugins/decode/baseline/cosines.hpp"

// Highway compiles this file once per instruction set. A vector must have from 128 to 512 bits.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_AVX3 | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_ALL_SVE | HWY_RVV)
#define HWY_WANT_AVX3_DL
#define HWY_BROKEN_EMU128 0
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/decode/baseline/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace flowrun::decode::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::ScalableTag<std::int16_t> shorts;
constexpr hn::ScalableTag<std::uint16_t> byte_pairs;
constexpr hn::ScalableTag<std::int32_t> ints;
constexpr hn::ScalableTag<std::uint8_t> bytes;
constexpr hn::Rebind<std::uint8_t, decltype(shorts)> byte_per_short;
using Shorts = hn::Vec<decltype(shorts)>;
using Ints = hn::Vec<decltype(ints)>;
constexpr std::size_t lanes = hn::MaxLanes(shorts);
constexpr std::size_t vector_blocks = lanes / 8;

// Precision that the columns' results keep for the pass along the rows.
constexpr int extra_bits = 2;

constexpr std::int32_t pair_of(std::int16_t low, std::int16_t high) {
  return std::int32_t(std::uint32_t(std::uint16_t(high)) << 16U | std::uint16_t(low));
}

constexpr std::int32_t cosine_pair(std::size_t length, std::size_t sample, std::size_t pair) {
  return pair_of(cosine(length, sample, frequency_pairs[pair][0]), cosine(length, sample, frequency_pairs[pair][1]));
}

HWY_INLINE Ints weigh(Shorts pairs, Ints weights) {
  return hn::WidenMulPairwiseAdd(ints, pairs, hn::BitCast(shorts, weights));
}

// Both without their lowest `Bits`, in alternating lanes.
template <int Bits>
HWY_INLINE Shorts narrow(Ints even, Ints odd) {
  if constexpr (Bits < 16) odd = hn::ShiftLeft<16 - Bits>(odd);
  if constexpr (Bits > 16) odd = hn::ShiftRight<Bits - 16>(odd);
  return hn::OddEven(hn::BitCast(shorts, odd), hn::BitCast(shorts, hn::ShiftRight<Bits>(even)));
}

// One frequency pair's share in four samples of a row: all of them, or of 8 the even ones.
template <std::size_t Width, int Pair>
HWY_INLINE Ints share_in_row(Shorts row) {
  constexpr auto weights = [](std::size_t i) { return cosine_pair(Width, Width == 8 ? 2 * i : i % Width, Pair); };
  constexpr std::array all{weights(0), weights(1), weights(2), weights(3)};
  return weigh(hn::BitCast(shorts, hn::Broadcast<Pair>(hn::BitCast(ints, row))),
               hn::Dup128VecFromValues(ints, all[0], all[1], all[2], all[3]));
}

template <std::size_t Width>
HWY_INLINE void transform_row(Shorts row, std::uint8_t* samples) {
  constexpr int bits = cosine_bits + extra_bits + 3;
  const Ints middle = hn::Set(ints, (128 << bits) + (1 << (bits - 1)));
  const Ints even = hn::Add(hn::Add(share_in_row<Width, 0>(row), middle), share_in_row<Width, 1>(row));
  const Ints odd = hn::Add(share_in_row<Width, 2>(row), share_in_row<Width, 3>(row));
  if constexpr (Width == 8) {
    // The odd frequencies change their sign in the mirrored sample.
    const Shorts levels = narrow<bits>(hn::Add(even, odd), hn::Reverse4(ints, hn::Sub(even, odd)));
    hn::StoreU(hn::DemoteTo(byte_per_short, levels), byte_per_short, samples);
  } else {
    constexpr hn::Rebind<std::uint8_t, decltype(ints)> byte_per_int;
    std::array<std::uint8_t, 4 * vector_blocks> levels;
    hn::StoreU(hn::DemoteTo(byte_per_int, hn::ShiftRight<bits>(hn::Add(even, odd))), byte_per_int, levels.data());
    for (std::size_t i = 0; i < vector_blocks; ++i) hwy::CopyBytes<Width>(&levels[4 * i], samples + Width * i);
  }
}

// Makes row `Y` and its mirror image, then those between them.
template <std::size_t Width, std::size_t Height, std::size_t Y = 0>
HWY_INLINE void transform_columns(const Shorts (&lines)[8], std::uint8_t* samples, std::ptrdiff_t stride) {
  constexpr int bits = cosine_bits - extra_bits;
  constexpr std::array weights{cosine_pair(Height, Y, 0), cosine_pair(Height, Y, 1), cosine_pair(Height, Y, 2),
                               cosine_pair(Height, Y, 3)};
  const auto share = [&](std::size_t line) HWY_ATTR {
    return weights[line / 2] == 0 ? hn::Zero(ints) : weigh(lines[line], hn::Set(ints, weights[line / 2]));
  };
  const Ints half = hn::Set(ints, 1 << (bits - 1));
  const Ints even[]{hn::Add(hn::Add(share(0), half), share(2)), hn::Add(hn::Add(share(1), half), share(3))};
  const Ints odd[]{hn::Add(share(4), share(6)), hn::Add(share(5), share(7))};
  transform_row<Width>(narrow<bits>(hn::Add(even[0], odd[0]), hn::Add(even[1], odd[1])),
                       samples + std::ptrdiff_t{Y} * stride);
  if constexpr (Height > 1) {
    transform_row<Width>(narrow<bits>(hn::Sub(even[0], odd[0]), hn::Sub(even[1], odd[1])),
                         samples + std::ptrdiff_t{Height - 1 - Y} * stride);
  }
  if constexpr (Y + 1 < Height / 2) transform_columns<Width, Height, Y + 1>(lines, samples, stride);
}

template <std::size_t Width, std::size_t Height>
HWY_FLATTEN void transform_to(std::int16_t* blocks, std::size_t count, const std::int16_t* steps, std::uint8_t* samples,
                              std::ptrdiff_t stride) {
  for (std::size_t block = 0; block < count; block += vector_blocks) {
    Shorts lines[8];
#pragma GCC unroll 8
    for (std::size_t line = 0; line < 8; ++line) {
      std::int16_t* numbers = blocks + block_offset(block) + line * line_length;
      lines[line] = hn::Mul(hn::LoadU(shorts, numbers), hn::LoadU(shorts, steps + line * line_length));
      hn::StoreU(hn::Zero(shorts), shorts, numbers);
    }
    transform_columns<Width, Height>(lines, samples + block * Width, stride);
  }
}

HWY_INLINE Shorts load_levels(const std::uint8_t* from) {
  return hn::PromoteTo(shorts, hn::LoadU(byte_per_short, from));
}

HWY_INLINE Shorts three_to_one(Shorts near, Shorts far) { return hn::Add(hn::Add(hn::Add(near, near), near), far); }

// Both are clamped. Packing leaves eight of each in every block of 16 bytes.
HWY_INLINE hn::Vec<decltype(bytes)> interleave(Shorts even, Shorts odd) {
  return hn::TableLookupBytes(hn::ReorderDemote2To(bytes, even, odd),
                              hn::Dup128VecFromValues(bytes, 0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15));
}

struct Rgb {
  Shorts red;
  Shorts green;
  Shorts blue;
};

// R = Y + 1.402 Cr, G = Y - 0.34414 Cb - 0.71414 Cr, B = Y + 1.772 Cb. Whole numbers are split off the factors, so that
// the rest fits 16 bits.
HWY_INLINE Rgb rgb_of(Shorts luma, Shorts blue, Shorts red) {
  blue = hn::Sub(blue, hn::Set(shorts, 128));
  red = hn::Sub(red, hn::Set(shorts, 128));
  const auto green = [](Shorts pairs) HWY_ATTR {
    return hn::Add(weigh(pairs, hn::Set(ints, pair_of(-22554, 18734))), hn::Set(ints, 1 << 15));
  };
  const auto level = [luma](Shorts difference) HWY_ATTR { return hn::Add(luma, difference); };
  return {
      level(hn::Add(red, hn::MulFixedPoint15(red, hn::Set(shorts, 13172)))),
      level(hn::Sub(
          narrow<16>(green(hn::InterleaveEven(shorts, blue, red)), green(hn::InterleaveOdd(shorts, blue, red))), red)),
      level(hn::Add(hn::Add(blue, blue), hn::MulFixedPoint15(blue, hn::Set(shorts, -7471))))};
}

// The even and the odd ones of a vector of bytes.
struct Alternating {
  Shorts even;
  Shorts odd;
};

HWY_INLINE Alternating load_alternating(const std::uint8_t* from) {
  const auto pairs = hn::BitCast(byte_pairs, hn::LoadU(bytes, from));
  return {hn::BitCast(shorts, hn::And(pairs, hn::Set(byte_pairs, 255))), hn::BitCast(shorts, hn::ShiftRight<8>(pairs))};
}

// For the pixels from `x` on. Halves round up and down in turns.
template <ChromaPlace Place>
HWY_INLINE Alternating load_chroma(const ChromaRow& row, std::size_t x, Shorts left_bias, Shorts right_bias) {
  if constexpr (Place == ChromaPlace::whole) return load_alternating(row.near + x);
  const auto column = [&](std::ptrdiff_t offset) HWY_ATTR {
    return three_to_one(load_levels(row.near + x / 2 + offset), load_levels(row.far + x / 2 + offset));
  };
  const auto between = [](Shorts own, Shorts neighbour, Shorts bias)
                           HWY_ATTR { return hn::ShiftRight<4>(three_to_one(own, hn::Add(neighbour, bias))); };
  const Shorts own = column(0);
  const Shorts next = column(1);
  if constexpr (Place == ChromaPlace::left_half) {
    return {between(own, column(-1), left_bias), between(own, next, right_bias)};
  }
  return {between(own, next, right_bias), between(next, own, left_bias)};
}

template <ChromaPlace Place>
HWY_FLATTEN void convert_with(const std::uint8_t* luma, ChromaRow blue, ChromaRow red, std::size_t count,
                              std::uint8_t* rgb) {
  const Shorts left_bias = hn::Set(shorts, blue.far != nullptr ? 8 : 4);
  const Shorts right_bias = hn::Set(shorts, blue.far != nullptr ? 7 : 8);
  if (blue.far == nullptr) {
    blue.far = blue.near;
    red.far = red.near;
  }
  for (std::size_t x = 0; x < count; x += 2 * lanes) {
    if constexpr (Place == ChromaPlace::none) {
      const auto grey = hn::LoadU(bytes, luma + x);
      hn::StoreInterleaved3(grey, grey, grey, bytes, rgb + 3 * x);
    } else {
      const Alternating y = load_alternating(luma + x);
      const Alternating cb = load_chroma<Place>(blue, x, left_bias, right_bias);
      const Alternating cr = load_chroma<Place>(red, x, left_bias, right_bias);
      const Rgb even = rgb_of(y.even, cb.even, cr.even);
      const Rgb odd = rgb_of(y.odd, cb.odd, cr.odd);
      hn::StoreInterleaved3(interleave(even.red, odd.red), interleave(even.green, odd.green),
                            interleave(even.blue, odd.blue), bytes, rgb + 3 * x);
    }
  }
}

}  // namespace

Copied copy_plain_data(const std::uint8_t* data, std::size_t length, std::uint8_t* target) {
  constexpr std::size_t step = hn::MaxLanes(bytes);
  std::size_t read = 0;
  std::size_t written = 0;
  while (read + 1 < length) {
    if (read + step < length) {
      const auto next = hn::LoadU(bytes, data + read);
      hn::StoreU(next, bytes, target + written);
      const auto marks = hn::Eq(next, hn::Set(bytes, 0xFF));
      if (hn::AllFalse(bytes, marks)) [[likely]] {
        read += step;
        written += step;
        continue;
      }
      const std::size_t plain = hn::FindKnownFirstTrue(bytes, marks);
      read += plain;
      written += plain;
    }
    if (data[read] == 0xFF && data[read + 1] != 0) break;
    target[written++] = data[read];
    read += data[read] == 0xFF ? 2 : 1;
  }
  return {read, written};
}

void transform_blocks(std::int16_t* blocks, std::size_t count, const std::int16_t* steps, Size size,
                      std::uint8_t* samples, std::ptrdiff_t stride) {
  const bool wide = size.width > size.height;
  auto* transform = transform_to<8, 8>;
  if (size.height == 4) transform = wide ? transform_to<8, 4> : transform_to<4, 4>;
  if (size.height == 2) transform = wide ? transform_to<4, 2> : transform_to<2, 2>;
  if (size.height == 1) transform = wide ? transform_to<2, 1> : transform_to<1, 1>;
  transform(blocks, count, steps, samples, stride);
}

void convert_to_rgb(const std::uint8_t* luma, ChromaRow blue, ChromaRow red, ChromaPlace place, std::size_t count,
                    std::uint8_t* rgb) {
  constexpr std::array kernels{convert_with<ChromaPlace::none>, convert_with<ChromaPlace::whole>,
                               convert_with<ChromaPlace::left_half>, convert_with<ChromaPlace::right_half>};
  kernels[std::size_t(place)](luma, blue, red, count, rgb);
}

}  // namespace flowrun::decode::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowrun::decode {

HWY_EXPORT(transform_blocks);
HWY_EXPORT(convert_to_rgb);
HWY_EXPORT(copy_plain_data);

Copied copy_plain_data(const std::uint8_t* data, std::size_t length, std::uint8_t* target) {
  return HWY_DYNAMIC_DISPATCH(copy_plain_data)(data, length, target);
}

void transform_blocks(std::int16_t* blocks, std::size_t count, const std::int16_t* steps, Size size,
                      std::uint8_t* samples, std::ptrdiff_t stride) {
  HWY_DYNAMIC_DISPATCH(transform_blocks)(blocks, count, steps, size, samples, stride);
}

void convert_to_rgb(const std::uint8_t* luma, ChromaRow blue, ChromaRow red, ChromaPlace place, std::size_t count,
                    std::uint8_t* rgb) {
  HWY_DYNAMIC_DISPATCH(convert_to_rgb)(luma, blue, red, place, count, rgb);
}

}  // namespace flowrun::decode
#endif
