// Counter-based random numbers. The distributions are our own, since the standard library's differ between versions.
#pragma once

#include <flowrun/abi.h>

#include <cmath>
#include <cstdint>
#include <numbers>
#include <string_view>

namespace flowrun {

// The numbers from `low` to `high`, written [low, high] in a graph.
struct Range {
  double low = 0;
  double high = 0;

  bool operator==(const Range&) const = default;
};

class Random {
 public:
  explicit Random(std::uint64_t key) : key_(key) {}

  // An unrelated sequence that depends on this one's key and on `part`, and not on what has been drawn.
  Random keyed(std::uint64_t part) const { return Random(flowrun_random(flowrun_random(~key_, 0), part)); }

  Random keyed(std::string_view name) const {
    Random result = keyed(name.size());
    for (const char letter : name) result = result.keyed(static_cast<unsigned char>(letter));
    return result;
  }

  std::uint64_t key() const { return key_; }
  std::uint64_t bits() { return flowrun_random(key_, counter_++); }

  // From 0 up to, and without, 1.
  double uniform() { return double(bits() >> 11U) * 0x1p-53; }
  double uniform(double low, double high) { return low + (high - low) * uniform(); }
  double uniform(Range range) { return uniform(range.low, range.high); }
  double log_uniform(Range range) { return std::exp(uniform(std::log(range.low), std::log(range.high))); }
  bool chance(double probability) { return uniform() < probability; }

  // From `low` to `high`, both included.
  template <class Integer>
  Integer integer(Integer low, Integer high) {
    __extension__ using Wide = unsigned __int128;
    const Wide span = Wide(std::uint64_t(high) - std::uint64_t(low)) + 1;
    return Integer(std::uint64_t(low) + std::uint64_t((bits() * span) >> 64U));
  }

  // Mean 0 and deviation 1, by the Box-Muller transform.
  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

 private:
  std::uint64_t key_;
  std::uint64_t counter_ = 0;
};

}  // namespace flowrun
