// Places in a JPEG's compressed data where decoding can start. A first decoding notes them on its way, and later ones
// jump over what lies above and beside their window.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace flowrun::decode {

// The state of the scan before every `spacing`th unit, without gaps from the first on. So all the data before each has
// been read once, and jumping there passes over no fault that reading up to it would meet.
class EntryPoints {
 public:
  static constexpr std::size_t most_bytes = 1856;

  struct Point {
    std::size_t bit = 0;
    std::array<std::uint16_t, 3> dc_values{};
  };

  // Before each use, with the image's number of units.
  void prepare(int units) {
    constexpr int most = most_bytes / sizeof(std::uint64_t);
    spacing_ = std::max(2, (units + most - 1) / most);
    packed_.reserve(std::size_t((units + spacing_ - 1) / spacing_));
  }

  int spacing() const { return spacing_; }
  int count() const { return int(packed_.size()); }
  int frontier() const { return count() * spacing_; }  // the unit of the next

  // For that unit. False if its numbers are beyond those of an ordinary file.
  bool add(const Point& point) {
    std::uint64_t packed = point.bit;
    if (packed >> (64 - 3 * dc_bits) != 0 || packed_.size() == packed_.capacity()) return false;
    for (const std::uint16_t value : point.dc_values) {
      const auto shifted = std::uint16_t(value + dc_bias);
      if (shifted >> dc_bits != 0) return false;
      packed = packed << dc_bits | shifted;
    }
    packed_.push_back(packed);
    return true;
  }

  Point at(int number) const {
    const std::uint64_t packed = packed_[std::size_t(number)];
    const auto value = [packed](unsigned place) {
      return std::uint16_t((packed >> place * dc_bits) % (1U << dc_bits) - dc_bias);
    };
    return {packed >> 3 * dc_bits, {value(2), value(1), value(0)}};
  }

 private:
  static constexpr unsigned dc_bits = 12;
  static constexpr unsigned dc_bias = 1U << (dc_bits - 1);

  int spacing_ = 0;
  std::vector<std::uint64_t> packed_;
};

}  // namespace flowrun::decode
