// Reads the coefficients of a block from a JPEG's compressed data, or those of two blocks side by side.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "plugins/decode/baseline/huffman.hpp"

namespace flowrun::decode {

class BitReader {
 public:
  BitReader(const std::uint8_t* data, std::size_t bit) : next_(data + bit / 8) {
    refill();
    drop(bit % 8);
  }

  // At least 25 bits are valid after one `drop`, so a look-up need not wait for the refill.
  std::uint64_t front() const { return bits_; }

  void drop(std::size_t count) {
    bits_ <<= count;
    count_ -= count;
  }

  // To 56 bits or more, without a branch.
  void refill() {
    std::uint64_t word = 0;
    std::memcpy(&word, next_, sizeof word);
    bits_ |= (std::endian::native == std::endian::little ? __builtin_bswap64(word) : word) >> count_;
    next_ += (count_ ^ 63U) / 8;
    count_ |= 56U;
  }

  std::size_t position(const std::uint8_t* data) const { return std::size_t(next_ - data) * 8 - count_; }

 private:
  const std::uint8_t* next_;
  std::uint64_t bits_ = 0;
  std::size_t count_ = 0;
};

inline int take_value(BitReader& reader, Code code) {
  const unsigned size = code.symbol & 15U;
  const int value = signed_value(reader.front() << code.length, size);
  reader.drop(code.length + size);
  return value;
}

enum class Progress : std::uint8_t { more, done, fault };

// A block's AC coefficients. Unless `Keep`, they are only passed over.
template <bool Keep>
struct AcReader {
  BitReader reader;
  std::int16_t* block;
  std::size_t at = 0;  // the last one that has been read, in zigzag order

  const Stride& look_up(const AcTable& table) const {
    return table.strides[reader.front() >> (64 - AcTable::stride_bits)];
  }

  // It needs 25 valid bits, and drops no more than that since the last refill. As in libjpeg, a run of zeros that is
  // too long ends at the last coefficient, and any symbol without a value ends the block, except that for sixteen
  // zeros.
  Progress take(const AcTable& table, const Stride& stride) {
    constexpr std::size_t last = 63;
    const auto put = [&]([[maybe_unused]] std::size_t place, [[maybe_unused]] auto value) {
      if constexpr (Keep) block[table.places[place]] = std::int16_t(value);
    };
    const std::size_t bits = stride.bits;
    const std::size_t first = at + stride.first_advance;
    const std::size_t second = at + stride.advance;
    const auto take_both = [&](std::size_t place) {
      put(first, stride.first_value);
      put(place, (reader.front() >> (-bits & 63U)) + stride.bias);
      reader.drop(bits);
    };
    if (second < last) [[likely]] {
      take_both(second);
      at = second;
      return Progress::more;
    }
    if (first >= last && stride.first_bits > 0) [[unlikely]] {
      // The block is full after the first, and what follows belongs to the next block.
      put(last, stride.first_value);
      reader.drop(stride.first_bits);
      return Progress::done;
    }
    if (stride.advance == Stride::ends_block) [[likely]] {
      put(first, stride.first_value);
      reader.drop(bits);
      return Progress::done;
    }
    if (stride.advance != Stride::unknown) {
      take_both(last);
      reader.refill();  // for the next block's first look-up
      return Progress::done;
    }
    reader.refill();
    const Code code = table.codes.find(reader.front());
    const int value = take_value(reader, code);
    reader.refill();
    if (code.symbol % 16 == 0 && code.symbol != 0xF0) return code.length > 0 ? Progress::done : Progress::fault;
    at = std::min(at + code.symbol / 16U + 1, last);
    put(at, value);
    return at == last ? Progress::done : Progress::more;
  }

  // It needs the bits of one look-up, which then does not wait for the refill.
  bool finish(const AcTable& table) {
    for (;;) {
      const Stride& stride = look_up(table);
      reader.refill();
      if (const Progress progress = take(table, stride); progress != Progress::more) return progress == Progress::done;
    }
  }
};

// Each look-up waits for the one before it in its own block. With two blocks, the processor has work in the meantime.
template <bool Keep>
bool finish_both(AcReader<Keep>& one, AcReader<Keep>& other, const AcTable& table) {
  const auto finish_alone = [&table](AcReader<Keep>& rest) {
    rest.reader.refill();
    return rest.finish(table);
  };
  Progress progress = Progress::more;
  const auto goes_on = [&](AcReader<Keep>& block) {
    return (progress = block.take(table, block.look_up(table))) == Progress::more;
  };
  for (;;) {
    one.reader.refill();
    other.reader.refill();
    if (!goes_on(one)) break;
    if (!goes_on(other)) return progress == Progress::done && finish_alone(one);
    if (!goes_on(one)) break;
    if (!goes_on(other)) return progress == Progress::done && finish_alone(one);
  }
  return progress == Progress::done && finish_alone(other);
}

}  // namespace flowrun::decode
