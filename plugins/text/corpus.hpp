// Two files whose lines are translations of each other.
#pragma once

#include <array>
#include <functional>

#include "plugins/text/lines.hpp"

namespace flowrun::text {

template <class T>
using BySide = std::array<T, 2>;

inline constexpr BySide<const char*> side_names{"source", "target"};

struct PairBlock {
  std::int64_t first_line = 1;
  BySide<Lines> sides;

  // Calls `visit(number, lines)`.
  template <class Visit>
  void for_each_pair(const Visit& visit) const {
    BySide<std::string_view> rest{sides[0].text, sides[1].text};
    for (std::int64_t i = 0; i < sides[0].count; ++i) {
      visit(first_line + i, BySide<std::string_view>{pop_line(rest[0]), pop_line(rest[1])});
    }
  }
};

struct Corpus {
  // What is left to do for a block, in their order and one at a time.
  using Conclusion = std::function<void()>;

  BySide<std::filesystem::path> files;
  int threads = 1;

  // One pass. `work` gets its thread's number too. Refuses files with different numbers of lines.
  void scan(const std::function<Conclusion(std::size_t thread, const PairBlock& block)>& work) const;

  // It changes with either file.
  std::string stamp() const;
};

}  // namespace flowrun::text
