// Numbers words in the order in which they come. A million take about 30 MB.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/checksum.hpp"

namespace flowrun::text {

class WordTable {
 public:
  static constexpr std::int32_t absent = -1;

  std::int32_t size() const { return std::int32_t(starts_.size()) - 1; }

  std::string_view word(std::int32_t number) const {
    const auto at = std::size_t(number);
    return std::string_view(letters_).substr(starts_[at], starts_[at + 1] - starts_[at]);
  }

  std::int32_t find(std::string_view text) const { return slots_[place_of(text, hash_of(text))].number; }

  // Its number, new or old.
  std::int32_t add(std::string_view text) {
    const std::uint32_t hash = hash_of(text);
    Slot& slot = slots_[place_of(text, hash)];
    if (slot.number != absent) return slot.number;
    slot = {hash, size()};
    starts_.push_back(letters_.append(text).size());
    if (2 * starts_.size() > slots_.size()) grow();
    return size() - 1;
  }

 private:
  struct Slot {
    std::uint32_t hash = 0;
    std::int32_t number = absent;
  };

  static std::uint32_t hash_of(std::string_view text) { return std::uint32_t(checksum(text)); }

  std::size_t place_of(std::string_view text, std::uint32_t hash) const {
    for (std::size_t place = hash;; ++place) {
      place &= slots_.size() - 1;
      const Slot& slot = slots_[place];
      if (slot.number == absent || (slot.hash == hash && word(slot.number) == text)) return place;
    }
  }

  void grow() {
    std::vector<Slot> slots(2 * slots_.size());
    for (const Slot& slot : slots_) {
      if (slot.number == absent) continue;
      std::size_t place = slot.hash;
      while (slots[place &= slots.size() - 1].number != absent) ++place;
      slots[place] = slot;
    }
    slots_ = std::move(slots);
  }

  std::vector<Slot> slots_ = std::vector<Slot>(64);  // a power of two, half of them free at least
  std::string letters_;
  std::vector<std::size_t> starts_{0};
};

}  // namespace flowrun::text
