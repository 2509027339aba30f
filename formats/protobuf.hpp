// The fields of a Protocol Buffers message, as bytes. A message is its fields one after another, in any order.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "formats/bytes.hpp"

namespace flowrun::protobuf {

inline std::string varint(std::uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7U) bytes += char(number | 0x80U);
  return bytes + char(number);
}

// The kind is 0 for a varint, 1 for 8 bytes, 2 for a length and as many, and 5 for 4 bytes.
inline std::string tag(unsigned field, unsigned kind) { return varint(field << 3U | kind); }

inline std::string integer(unsigned field, std::int64_t value) { return tag(field, 0) + varint(std::uint64_t(value)); }
inline std::string real(unsigned field, double value) { return tag(field, 1).append(characters(std::array{value})); }
inline std::string real(unsigned field, float value) { return tag(field, 5).append(characters(std::array{value})); }

// Text, bytes, or another message.
inline std::string nested(unsigned field, std::string_view bytes) {
  return (tag(field, 2) + varint(bytes.size())).append(bytes);
}

}  // namespace flowrun::protobuf
