// Numbers words in the order in which they come. A million take about 50 MB, so a look-up is bound by memory: a slot
// holds a short word itself, and the slots of a line's words are all fetched before the first is looked at.
#pragma once

#include <sys/mman.h>

#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "formats/checksum.hpp"
#include "plugins/text/lines.hpp"

namespace flowrun::text {

class WordTable {
 public:
  static constexpr std::int32_t absent = -1;

  // A word of up to 11 bytes with its length, or else a checksum.
  struct Key {
    std::string_view text;
    std::uint64_t head = 0;
    std::uint32_t tail = 0;

    Key() = default;
    Key(std::string_view word) : text(word) {
      const char* letters = word.data();
      const std::size_t size = word.size();
      if (size > longest_held) {
        head = checksum(word);
      } else if (size >= 4) {
        head = four_at(letters) | std::uint64_t{four_at(letters + std::min<std::size_t>(size, 8) - 4)} << 32U;
        tail = four_at(letters + size - 4) >> 8U;
      } else if (size > 0) {
        head = std::bit_cast<std::uint32_t>(std::array{letters[0], letters[size / 2], letters[size - 1], '\0'});
      }
      tail |= std::uint32_t(std::min(size, longest_held + 1)) << 24U;
    }
  };

  std::int32_t size() const { return std::int32_t(starts_.size()) - 1; }

  std::string_view word(std::int32_t number) const {
    const auto at = std::size_t(number);
    return std::string_view(letters_).substr(starts_[at], starts_[at + 1] - starts_[at]);
  }

  std::int32_t find(const Key& key) const { return slots_[place_of(key)].number; }

  // Its number, new or old.
  std::int32_t add(const Key& key) {
    Slot& slot = slots_[place_of(key)];
    if (slot.number != absent) return slot.number;
    slot = {key.head, key.tail, size()};
    starts_.push_back(letters_.append(key.text).size());
    if (2 * starts_.size() > slots_.size()) grow();
    return size() - 1;
  }

  // `list(visit)` gives words, and `use` gets their keys in that order. It may add to the table.
  template <class List, class Use>
  void for_each_key_of(const List& list, const Use& use) const {
    std::array<Key, 16> ahead;
    std::size_t count = 0;
    list([&](std::string_view text) {
      Key& key = ahead[count % ahead.size()];
      if (count++ >= ahead.size()) use(key);
      key = text;
      __builtin_prefetch(&slots_[home_of(key.head, key.tail)]);
    });
    for (std::size_t i = count - std::min(count, ahead.size()); i < count; ++i) use(ahead[i % ahead.size()]);
  }

  template <class Use>
  void for_each_key(std::string_view line, const Use& use) const {
    for_each_key_of([&](const auto& visit) { for_each_word(line, visit); }, use);
  }

 private:
  static constexpr std::size_t longest_held = 11;

  struct Slot {
    std::uint64_t head = 0;
    std::uint32_t tail = 0;
    std::int32_t number = absent;
  };

  static std::uint32_t four_at(const char* letters) { return load<std::uint32_t>({letters, 4}); }

  static void advise_huge_pages(void* start, std::size_t bytes) {
    constexpr std::size_t huge_page = 2U << 20U;
    if (std::align(huge_page, huge_page, start, bytes) != nullptr) {
      ::madvise(start, bytes / huge_page * huge_page, MADV_HUGEPAGE);
    }
  }

  // From the high bits, so that growing keeps the order, and goes through memory once.
  std::size_t home_of(std::uint64_t head, std::uint32_t tail) const {
    const std::uint64_t mixed = (head ^ head >> 29U) * 0xBF58476D1CE4E5B9U + tail;
    return (mixed ^ mixed >> 32U) * 0x9E3779B97F4A7C15U >> shift_;
  }

  std::size_t place_of(const Key& key) const {
    for (std::size_t place = home_of(key.head, key.tail);; place = (place + 1) & (slots_.size() - 1)) {
      const Slot& slot = slots_[place];
      if (slot.number == absent) return place;
      if (slot.head == key.head && slot.tail == key.tail &&
          (key.text.size() <= longest_held || word(slot.number) == key.text)) {
        return place;
      }
    }
  }

  void grow() {
    std::vector<Slot> slots;
    slots.reserve(2 * slots_.size());
    advise_huge_pages(slots.data(), slots.capacity() * sizeof(Slot));
    slots.resize(2 * slots_.size());
    --shift_;
    for (const Slot& slot : slots_) {
      if (slot.number == absent) continue;
      std::size_t place = home_of(slot.head, slot.tail);
      while (slots[place &= slots.size() - 1].number != absent) ++place;
      slots[place] = slot;
    }
    slots_ = std::move(slots);
  }

  std::vector<Slot> slots_ = std::vector<Slot>(64);  // a power of two, half of them free at least
  unsigned shift_ = 64 - 6;
  std::string letters_;
  std::vector<std::size_t> starts_{0};
};

}  // namespace flowrun::text
