// Loads that give each lane of a vector an address of its own. They are quicker than the processors' gathers.
// Highway includes it once for each instruction set.
#if defined(FLOWRUN_TRANSPOSE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FLOWRUN_TRANSPOSE_INL
#undef FLOWRUN_TRANSPOSE_INL
#else
#define FLOWRUN_TRANSPOSE_INL
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace flowrun::runtime::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// One block from every fourth row, from `row` on.
template <class Tag, class Address>
HWY_INLINE hn::Vec<Tag> load_blocks(Tag tag, const Address& address, std::size_t row) {
  if constexpr (hn::MaxLanes(tag) == 4) {
    constexpr hn::Repartition<std::uint8_t, Tag> bytes;
    return hn::BitCast(tag, hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(address(row))));
  } else {
    constexpr hn::Half<Tag> half;
    return hn::Combine(tag, load_blocks(half, address, row + hn::MaxLanes(half)), load_blocks(half, address, row));
  }
}

// Takes four words from the address of each of a vector's lanes, and hands on the vector of each word in turn.
template <class Address, class Use>
HWY_INLINE void transpose_words(const Address& address, const Use& use) {
  constexpr hn::ScalableTag<float> d;
  constexpr hn::Repartition<double, decltype(d)> pairs;
  const auto a = load_blocks(d, address, 0);
  const auto b = load_blocks(d, address, 1);
  const auto c = load_blocks(d, address, 2);
  const auto e = load_blocks(d, address, 3);
  const auto low_ab = hn::BitCast(pairs, hn::InterleaveLower(d, a, b));
  const auto low_ce = hn::BitCast(pairs, hn::InterleaveLower(d, c, e));
  const auto high_ab = hn::BitCast(pairs, hn::InterleaveUpper(d, a, b));
  const auto high_ce = hn::BitCast(pairs, hn::InterleaveUpper(d, c, e));
  use(0, hn::BitCast(d, hn::InterleaveLower(pairs, low_ab, low_ce)));
  use(1, hn::BitCast(d, hn::InterleaveUpper(pairs, low_ab, low_ce)));
  use(2, hn::BitCast(d, hn::InterleaveLower(pairs, high_ab, high_ce)));
  use(3, hn::BitCast(d, hn::InterleaveUpper(pairs, high_ab, high_ce)));
}

}  // namespace flowrun::runtime::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
