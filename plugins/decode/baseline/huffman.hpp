// Look-up tables for a JPEG's Huffman codes. Each look-up must wait for the one before, which is what bounds the speed
// of decoding, so one look-up settles two coefficients where their codes are short.
#pragma once

#include <array>
#include <vector>

#include "plugins/decode/baseline/blocks.hpp"
#include "plugins/decode/image_header.hpp"

namespace flowrun::decode {

// A symbol's upper half counts the zeros before a coefficient, and its lower half the bits of the value that follow.
struct Code {
  std::uint8_t length = 0;  // 0 if there is no such code
  std::uint8_t symbol = 0;
};

class CodeTable {
 public:
  // From a table as Layout has it. False if it is missing, or has more codes than there is room for.
  bool assign(Bytes definition);

  // The code that `bits` starts with, at its upper end.
  Code find(std::uint64_t bits) const {
    const Code code = short_codes_[bits >> (64 - short_bits)];
    return code.length > 0 ? code : find_long(bits);
  }

 private:
  static constexpr unsigned short_bits = 9;

  Code find_long(std::uint64_t bits) const {
    const auto front = std::uint32_t(bits >> 48U);
    unsigned length = short_bits + 1;
    for (unsigned shorter = short_bits + 1; shorter <= 16; ++shorter) length += front >= ends_[shorter] ? 1 : 0;
    if (length > 16) return {};
    return {std::uint8_t(length), symbols_[firsts_[length] + ((front - ends_[length - 1]) >> (16 - length))]};
  }

  std::array<Code, 1U << short_bits> short_codes_;
  std::array<std::uint32_t, 17> ends_{};    // by length: one past its last code, extended to 16 bits
  std::array<std::uint32_t, 17> firsts_{};  // by length: its first place in `symbols_`
  std::array<std::uint8_t, 256> symbols_{};
};

// What the next bits of a block's AC coefficients amount to. The value of the first lies wholly within the bits that
// were looked up. Of the last, the code and the sign are enough. A lone coefficient is a last one, after a first that
// takes no bits and writes a 0 to the next place.
struct Stride {
  static constexpr std::uint8_t ends_block = 128;
  static constexpr std::uint8_t unknown = 255;

  std::uint8_t bits = 0;           // of both
  std::uint8_t advance = unknown;  // in zigzag order, to the last
  std::uint8_t first_bits = 0;
  std::uint8_t first_advance = 1;
  std::int16_t first_value = 0;
  std::uint16_t bias = 0;  // added to all `bits` as a number, it gives the last value in 16 bits
};

struct AcTable {
  static constexpr unsigned stride_bits = 11;

  std::array<std::uint8_t, 64> places = coefficient_places;  // here, they need no register of their own
  CodeTable codes;                                           // for where the stride is unknown
  std::array<Stride, 1U << stride_bits> strides;

  // As CodeTable's. Costs nothing if the definition is the same as before, as it is within many data sets.
  bool assign(Bytes definition);

 private:
  std::vector<std::uint8_t> definition_;
};

// The value that the upper `size` of `bits` stand for.
inline int signed_value(std::uint64_t bits, unsigned size) {
  const int negative = int(bits >> 63U) - 1;
  return int(bits >> 1U >> (63 - size)) + (negative & (1 - (1 << size)));
}

}  // namespace flowrun::decode
