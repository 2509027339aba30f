#include "runtime/image/store.hpp"

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "runtime/image/instruction_sets.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/image/store.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace flowrun::runtime::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::ScalableTag<float> d;
constexpr std::size_t cache_line = 64;

// Each gives a vector of the elements for the floats from `from` on.
template <class Narrow>
struct AsFloats {
  using Element = hwy::MakeUnsigned<Narrow>;
  using Tag = hn::Rebind<Element, decltype(d)>;

  static HWY_INLINE hn::Vec<Tag> convert(const float* from, float mean, float gain) {
    const auto scaled = hn::Mul(hn::Sub(hn::LoadU(d, from), hn::Set(d, mean)), hn::Set(d, gain));
    if constexpr (std::is_same_v<Narrow, float>) {
      return hn::BitCast(Tag(), scaled);
    } else {
      return hn::BitCast(Tag(), hn::DemoteTo(hn::Rebind<Narrow, decltype(d)>(), scaled));
    }
  }
};

// Four vectors of floats fill one of bytes.
struct AsBytes {
  using Element = std::uint8_t;
  using Tag = hn::ScalableTag<Element>;

  static HWY_INLINE hn::Vec<Tag> convert(const float* from, float /*mean*/, float /*gain*/) {
    // At this size a float has no fraction left, so adding it rounds, and the level is then in its lowest bits.
    const auto rounded = [](const float* floats) HWY_ATTR {
      constexpr hn::RebindToSigned<decltype(d)> bits;
      const auto large = hn::Set(d, 0x1.8p23F);
      return hn::Sub(hn::BitCast(bits, hn::Add(hn::LoadU(d, floats), large)), hn::BitCast(bits, large));
    };
    // Packing works within each block of 16 bytes, so it leaves the vectors' blocks in turns.
    constexpr std::size_t lanes = hn::MaxLanes(d);
    constexpr auto order = [] {
      std::array<std::int32_t, lanes> places{};
      for (std::size_t i = 0; i < lanes; ++i) places[i] = std::int32_t(i % (lanes / 4) * 4 + i / (lanes / 4));
      return places;
    }();
    const auto half = [&](const float* floats) HWY_ATTR {
      return hn::ReorderDemote2To(hn::ScalableTag<std::int16_t>(), rounded(floats), rounded(floats + lanes));
    };
    const auto packed = hn::BitCast(d, hn::ReorderDemote2To(Tag(), half(from), half(from + 2 * lanes)));
    return hn::BitCast(Tag(), hn::TableLookupLanes(packed, hn::SetTableIndices(d, order.data())));
  }
};

// The last vector of a row overlaps the one before. The next row's memory is fetched on the way, and then arrives while
// that row is computed.
template <class As>
HWY_FLATTEN void store_as(const Planes row, std::size_t width, const Scaling scaling, bool channels_last, void* memory,
                          std::size_t plane) {
  constexpr typename As::Tag tag;
  constexpr std::size_t lanes = hn::MaxLanes(tag);
  auto* const target = static_cast<typename As::Element*>(memory);
  const auto at = [&](std::size_t channel, std::size_t x)
                      HWY_ATTR { return As::convert(row[channel] + x, scaling.mean[channel], scaling.gain[channel]); };
  if (width < lanes) {
    std::array<typename As::Element, lanes> levels;
    for (std::size_t channel = 0; channel < 3; ++channel) {
      hn::StoreU(at(channel, 0), tag, levels.data());
      for (std::size_t x = 0; x < width; ++x) {
        hwy::CopySameSize(&levels[x], target + (channels_last ? 3 * x + channel : channel * plane + x));
      }
    }
  } else if (channels_last) {
    for (std::size_t next = 0; next < width; next += lanes) {
      const std::size_t x = std::min(next, width - lanes);
      __builtin_prefetch(target + 3 * (width + x), 1);
      hn::StoreInterleaved3(at(0, x), at(1, x), at(2, x), tag, target + 3 * x);
    }
  } else if (sizeof *target == 4 && (reinterpret_cast<std::uintptr_t>(target) | 4 * width) % cache_line == 0) {
    // An image of floats would push all else out of the caches, and is not read soon.
    for (std::size_t channel = 0; channel < 3; ++channel) {
      for (std::size_t x = 0; x < width; x += lanes) hn::Stream(at(channel, x), tag, target + channel * plane + x);
    }
  } else {
    for (std::size_t channel = 0; channel < 3; ++channel) {
      auto* const to = target + channel * plane;
      for (std::size_t x = 0; x + lanes < width; x += lanes) {
        __builtin_prefetch(to + width + x, 1);
        hn::StoreU(at(channel, x), tag, to + x);
      }
      hn::StoreU(at(channel, width - lanes), tag, to + width - lanes);
    }
  }
}

}  // namespace

void store_row(const Planes& row, std::size_t width, const Scaling& scaling, BatchFormat format, void* target,
               std::size_t plane) {
  auto* store = store_as<AsFloats<float>>;
  if (format.dtype.bits == 8) store = store_as<AsBytes>;
  if (format.dtype.bits == 16) {
    store =
        format.dtype.code == FLOWRUN_BFLOAT ? store_as<AsFloats<hwy::bfloat16_t>> : store_as<AsFloats<hwy::float16_t>>;
  }
  store(row, width, scaling, format.channels_last, target, plane);
}

}  // namespace flowrun::runtime::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowrun::runtime {

HWY_EXPORT(store_row);

void store_row(const Planes& row, std::size_t width, const Scaling& scaling, BatchFormat format, void* target,
               std::size_t plane) {
  HWY_DYNAMIC_DISPATCH(store_row)(row, width, scaling, format, target, plane);
}

}  // namespace flowrun::runtime
#endif
