#include "plugins/read/mask/runs.hpp"

#include <algorithm>
#include <map>

#include "formats/bytes.hpp"

namespace flowrun::read {
namespace {

// The first byte from `at` on that differs from the one `step` before it.
std::size_t next_change(std::string_view row, std::size_t at, std::size_t step) {
  for (; at + 8 <= row.size(); at += 8) {
    const std::uint64_t changes = load<std::uint64_t>(row, at) ^ load<std::uint64_t>(row, at - step);
    if (changes != 0) return at + std::size_t(std::countr_zero(changes)) / 8;
  }
  while (at < row.size() && row[at] == row[at - step]) ++at;
  return at;
}

template <std::size_t Step, class Visit>
void visit_runs(const MaskImage& mask, const Visit& visit) {
  const auto width = std::size_t(mask.size.width);
  for (std::size_t y = 0; y < std::size_t(mask.size.height); ++y) {
    const decode::Bytes row(mask.pixels.get() + y * mask.stride, width * Step);
    for (std::size_t x = 0; x < width;) {
      const std::uint8_t* pixel = &row[x * Step];
      const std::size_t end = next_change(characters(row), (x + 1) * Step, Step) / Step;
      if constexpr (Step == 1) visit(pixel[0], end - x);
      if constexpr (Step == 2) visit(pixel[0] * 256U + pixel[1], end - x);
      if constexpr (Step == 3) visit(level_of(pixel[0], pixel[1], pixel[2]), end - x);
      x = end;
    }
  }
}

// Calls `visit(level, length)`, row by row.
template <class Visit>
void for_each_run(const MaskImage& mask, const Visit& visit) {
  if (mask.pixel_bytes == 1) return visit_runs<1>(mask, visit);
  mask.pixel_bytes == 2 ? visit_runs<2>(mask, visit) : visit_runs<3>(mask, visit);
}

}  // namespace

std::vector<LevelCount> count_levels(const MaskImage& mask, std::size_t most) {
  std::map<Level, LevelCount> counts;
  for_each_run(mask, [&](Level level, std::size_t length) {
    if (counts.size() >= most && !counts.contains(level)) return;
    LevelCount& count = counts[level];
    count = {level, count.pixels + length, count.runs + 1};
  });
  std::vector<LevelCount> sorted;
  sorted.reserve(counts.size());
  for (const auto& [level, count] : counts) sorted.push_back(count);
  return sorted;
}

void paint_classes(const MaskImage& mask, const std::function<std::int16_t(Level)>& class_of, std::int16_t* target) {
  std::array<std::pair<Level, std::int16_t>, 256> known;  // by a hash that is the level itself up to 255
  known.fill({~Level{0}, 0});
  for_each_run(mask, [&](Level level, std::size_t length) {
    auto& entry = known[level % 257 % 256];
    if (entry.first != level) entry = {level, class_of(level)};
    const std::int16_t number = entry.second;
    target = std::fill_n(target, length, number);
  });
}

}  // namespace flowrun::read
