#include "runtime/image/resampler.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "runtime/image/instruction_sets.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/image/resampler.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "runtime/image/transpose-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace flowrun::runtime::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> d;
using Vector = hn::Vec<decltype(d)>;
constexpr std::size_t lanes = hn::MaxLanes(d);
constexpr std::size_t block_bytes = 16;

// A band of source rows on its side: a vector for each byte of a row. It is made as it is needed, in a stretch of
// memory that stays in the fastest cache.
class TurnedBand {
 public:
  TurnedBand(const Pixels& source, int top, std::span<float> memory)
      : length_(3 * std::size_t(source.size.width)), memory_(memory.data()), room_(memory.size() / lanes) {
    for (std::size_t i = 0; i < lanes; ++i) rows_[i] = source.row(std::min(top + int(i), source.size.height - 1));
    ahead_ = top + int(lanes) < source.size.height ? std::ptrdiff_t{lanes} * source.stride : 0;
  }

  // Valid until the next call, whose `begin` must be no less.
  HWY_INLINE const float* bytes(std::size_t begin, std::size_t end) {
    if (end + block_bytes > origin_ + room_) {
      made_ = std::max(made_, begin);
      std::copy(vector(begin), vector(made_), memory_);
      origin_ = begin;
    }
    for (; made_ < end; made_ += block_bytes) {
      if (made_ + block_bytes <= length_) {
        turn([this](std::size_t row) { return rows_[row] + made_; });
      } else {
        // The source has no padding.
        std::array<std::array<std::uint8_t, block_bytes>, lanes> ends{};
        for (std::size_t row = 0; row < lanes; ++row) {
          std::copy(rows_[row] + made_, rows_[row] + length_, ends[row].data());
        }
        turn([&ends](std::size_t row) { return ends[row].data(); });
      }
    }
    return vector(begin);
  }

 private:
  float* vector(std::size_t byte) const { return memory_ + (byte - origin_) * lanes; }

  template <class Address>
  HWY_INLINE void turn(const Address& address) {
    // A cached image comes from main memory, so the next band is fetched along the way: each row once per cache line.
    const std::size_t first = made_ / block_bytes % 4 * (lanes / 4);
    for (std::size_t row = first; row < first + lanes / 4; ++row) __builtin_prefetch(rows_[row] + made_ + ahead_, 0, 2);
    float* to = vector(made_);
    transpose_words(address, [to](std::size_t word, Vector packed) HWY_ATTR {
      constexpr hn::RebindToSigned<decltype(d)> words;
      for (int byte = 0; byte < 4; ++byte) {
        const int own = ~255 + byte;  // the other three bytes of each word become 0
        const auto level = hn::TableLookupBytesOr0(hn::BitCast(words, packed),
                                                   hn::Dup128VecFromValues(words, own, own + 4, own + 8, own + 12));
        hn::Store(hn::ConvertTo(d, level), d, to + (4 * word + std::size_t(byte)) * lanes);
      }
    });
  }

  std::array<const std::uint8_t*, lanes> rows_;
  std::ptrdiff_t ahead_;
  std::size_t length_;
  float* memory_;
  std::size_t room_;        // in vectors
  std::size_t origin_ = 0;  // the byte whose vector starts the memory
  std::size_t made_ = 0;
};

// `Count` is the number of taps, or 0 where it is only known at run time.
template <std::size_t Count>
HWY_FLATTEN void resample_band_with(const Pixels& source, int top, const Taps& columns, std::span<float> memory,
                                    float* band, std::size_t pitch) {
  const std::size_t count = Count > 0 ? Count : std::size_t(columns.count);
  const auto width = std::size_t(columns.size());
  const int* first = columns.first.data();
  const bool mirrored = first[0] > first[width - 1];
  TurnedBand turned(source, top, memory);
  HWY_ALIGN std::array<float, 3 * lanes * lanes> tile{};
  for (std::size_t done = 0; done < width; done += lanes) {
    const std::size_t left = mirrored ? (width - 1 - done) / lanes * lanes : done;
    const std::size_t right = std::min(left + lanes, width);
    const auto [least, most] = std::minmax(first[left], first[right - 1]);
    const float* vectors = turned.bytes(3 * std::size_t(least), 3 * (std::size_t(most) + count));
    const float* weights = &columns.weights[left * count];
    float* to = tile.data();
    for (std::size_t x = left; x < right; ++x, weights += count, to += 3 * lanes) {
      const float* pixel = vectors + 3 * lanes * std::size_t(first[x] - least);
      Vector weight = hn::Set(d, weights[0]);
      Vector red = hn::Mul(hn::Load(d, pixel), weight);
      Vector green = hn::Mul(hn::Load(d, pixel + lanes), weight);
      Vector blue = hn::Mul(hn::Load(d, pixel + 2 * lanes), weight);
      for (std::size_t k = 1; k < count; ++k) {
        pixel += 3 * lanes;
        weight = hn::Set(d, weights[k]);
        red = hn::MulAdd(hn::Load(d, pixel), weight, red);
        green = hn::MulAdd(hn::Load(d, pixel + lanes), weight, green);
        blue = hn::MulAdd(hn::Load(d, pixel + 2 * lanes), weight, blue);
      }
      hn::Store(red, d, to);
      hn::Store(green, d, to + lanes);
      hn::Store(blue, d, to + 2 * lanes);
    }
    for (std::size_t channel = 0; channel < 3; ++channel) {
      for (std::size_t row = 0; row < lanes; row += 4) {
        transpose_words([&](std::size_t x) { return &tile[(3 * x + channel) * lanes + row]; },
                        [&](std::size_t i, Vector pixels)
                            HWY_ATTR { hn::Store(pixels, d, band + (3 * (row + i) + channel) * pitch + left); });
      }
    }
  }
}

// A cubic may overshoot, so it `Clamps`.
template <std::size_t Count, bool Clamps>
HWY_FLATTEN void blend_rows_with(std::span<const float* const> rows, const float* weights, std::size_t pitch,
                                 std::size_t width, const Planes& row) {
  // Stores may alias anything, so what is not copied here would be loaded again for each vector.
  constexpr std::size_t known = std::max<std::size_t>(Count, 1);
  std::array<const float*, known> own_rows;
  Vector own_weights[known];
  for (std::size_t k = 0; k < known; ++k) {
    own_rows[k] = rows[k];
    own_weights[k] = hn::Set(d, weights[k]);
  }
  const auto [to_red, to_green, to_blue] = row;
  const auto clamped = [](Vector level)
                           HWY_ATTR { return Clamps ? hn::Clamp(level, hn::Zero(d), hn::Set(d, 255)) : level; };
  for (std::size_t x = 0; x < width; x += lanes) {
    Vector red = hn::Zero(d);
    Vector green = red;
    Vector blue = red;
    for (std::size_t k = 0; k < (Count > 0 ? Count : rows.size()); ++k) {
      const Vector weight = Count > 0 ? own_weights[k] : hn::Set(d, weights[k]);
      const float* from = (Count > 0 ? own_rows[k] : rows[k]) + x;
      red = hn::MulAdd(hn::Load(d, from), weight, red);
      green = hn::MulAdd(hn::Load(d, from + pitch), weight, green);
      blue = hn::MulAdd(hn::Load(d, from + 2 * pitch), weight, blue);
    }
    hn::StoreU(clamped(red), d, to_red + x);
    hn::StoreU(clamped(green), d, to_green + x);
    hn::StoreU(clamped(blue), d, to_blue + x);
  }
}

}  // namespace

int band_rows() { return int(lanes); }

// Into `band`, which is [rows, 3, pitch].
void resample_band(const Pixels& source, int top, const Taps& columns, std::span<float> memory, float* band,
                   std::size_t pitch) {
  constexpr std::array kernels{resample_band_with<0>, resample_band_with<1>, resample_band_with<2>,
                               resample_band_with<3>, resample_band_with<4>, resample_band_with<5>,
                               resample_band_with<6>, resample_band_with<7>, resample_band_with<8>};
  const auto count = std::size_t(columns.count);
  kernels[count < kernels.size() ? count : 0](source, top, columns, memory, band, pitch);
}

void blend_rows(std::span<const float* const> rows, const float* weights, bool clamps, std::size_t pitch,
                std::size_t width, const Planes& row) {
  constexpr std::array linear{blend_rows_with<0, false>, blend_rows_with<1, false>, blend_rows_with<2, false>,
                              blend_rows_with<3, false>, blend_rows_with<4, false>};
  constexpr std::array cubic{blend_rows_with<4, true>, blend_rows_with<5, true>, blend_rows_with<6, true>,
                             blend_rows_with<7, true>};
  const std::size_t count = rows.size();
  auto* kernel = linear[count < linear.size() ? count : 0];
  if (clamps) kernel = count >= 4 && count - 4 < cubic.size() ? cubic[count - 4] : blend_rows_with<0, true>;
  kernel(rows, weights, pitch, width, row);
}

}  // namespace flowrun::runtime::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowrun::runtime {

HWY_EXPORT(band_rows);
HWY_EXPORT(resample_band);
HWY_EXPORT(blend_rows);

void Resampler::start(const Pixels& source) {
  source_ = source;
  copies_ = columns.count == 1 && rows.count == 1 && columns.size() > 0 &&
            columns.first.back() - columns.first.front() + 1 == columns.size();
  if (copies_) return;
  band_rows_ = HWY_DYNAMIC_DISPATCH(band_rows)();
  const auto lanes = std::size_t(band_rows_);
  // An odd number of cache lines, so that the rows of a band do not compete for the same places in the cache.
  pitch_ = ((std::size_t(columns.size()) + 15) / 16 | 1U) * 16;
  band_tops_.assign(std::bit_ceil(std::size_t(rows.count + band_rows_ - 2) / lanes + 1), -1);
  ring_mask_ = band_tops_.size() * lanes - 1;
  if (const std::size_t floats = band_tops_.size() * lanes * 3 * pitch_; bands_.size() < floats) bands_.resize(floats);
  // Neighbouring output pixels lie at most `count` source pixels apart.
  turned_.resize(std::max<std::size_t>(4096, (3 * (lanes + 1) * std::size_t(columns.count) + 32) * lanes));
  blended_.resize(std::size_t(rows.count));
}

void Resampler::require_band(int top) {
  const std::size_t place = std::size_t(top) & ring_mask_;
  int& held = band_tops_[place >> std::countr_zero(unsigned(band_rows_))];
  if (std::exchange(held, top) == top) return;
  HWY_DYNAMIC_DISPATCH(resample_band)(source_, top, columns, turned_, &bands_[place * 3 * pitch_], pitch_);
}

void Resampler::make_row(std::size_t index, const Planes& row) {
  if (copies_) {
    return load_bytes(source_.row(rows.first[index]) + std::ptrdiff_t{3} * columns.first[0],
                      std::size_t(columns.size()), row);
  }
  const int first = rows.first[index];
  for (int top = first & -band_rows_; top < first + rows.count; top += band_rows_) require_band(top);
  for (std::size_t k = 0; k < blended_.size(); ++k) {
    blended_[k] = &bands_[((std::size_t(first) + k) & ring_mask_) * 3 * pitch_];
  }
  HWY_DYNAMIC_DISPATCH(blend_rows)(blended_, &rows.weights[index * blended_.size()], rows.is_cubic, pitch_,
                                   std::size_t(columns.size()), row);
}

}  // namespace flowrun::runtime
#endif
