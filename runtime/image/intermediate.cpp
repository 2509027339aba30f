#include "runtime/image/intermediate.hpp"

#include <flowrun/canvases.h>

#include <algorithm>
#include <array>

#include "runtime/image/kernels.hpp"
#include "runtime/image/render.hpp"

namespace flowrun::runtime {
namespace {

using Histogram = std::array<std::uint32_t, FLOWRUN_TABLE_LENGTH>;

// Neighbours tend to be equal, and adding to one count twice in a row would wait for the first sum.
Histogram count_levels(std::span<const std::uint8_t> rgb) {
  std::array<Histogram, 2> halves{};
  const auto count = [&](Histogram& counts, std::size_t at) {
    ++counts[rgb[at]];
    ++counts[256 + rgb[at + 1]];
    ++counts[512 + rgb[at + 2]];
  };
  std::size_t at = 0;
  for (; at + 6 <= rgb.size(); at += 6) {
    count(halves[0], at);
    count(halves[1], at + 3);
  }
  if (at < rgb.size()) count(halves[0], at);
  std::ranges::transform(halves[0], halves[1], halves[0].begin(), std::plus());
  return halves[0];
}

void apply_statistics(const ColorOp& effect, std::span<std::uint8_t> rgb) {
  if (effect.kind == FLOWRUN_COLOR_CONTRAST) return change_contrast(rgb, effect.values[0]);
  const Histogram histogram = count_levels(rgb);
  LevelTable table;
  for (std::ptrdiff_t channel = 0; channel < 3; ++channel) {
    flowrun_table_of(histogram.data(), &effect, channel, table.levels.data() + 256 * channel);
  }
  for (std::size_t at = 0; at < rgb.size(); at += 3) {
    rgb[at] = table.levels[rgb[at]];
    rgb[at + 1] = table.levels[256 + rgb[at + 1]];
    rgb[at + 2] = table.levels[512 + rgb[at + 2]];
  }
}

}  // namespace

// Rendering it smaller must give about the means of its pixels.
int Intermediate::max_shrink() const {
  const auto interpolates = [](const Layer& layer) {
    return layer.colors.tables.empty() && layer.filter != Filter::nearest;
  };
  return !effect_ && std::ranges::all_of(plan_.layers(), interpolates) ? 8 : 1;
}

Pixels Intermediate::decode(int shrink, const flowrun_rect& window, Scratch& scratch) const {
  const ImagePlan plan = plan_for(shrink, window);
  const Size size = plan.size();
  const std::ptrdiff_t stride = std::ptrdiff_t{3} * size.width;
  const auto bytes = std::size_t(stride * size.height);
  const bool sharpens = effect_ && effect_->kind == FLOWRUN_COLOR_SHARPEN;
  std::uint8_t* pixels = scratch.reserve(sharpens ? 2 * bytes : bytes);
  render(plan, pixels);
  if (!effect_) return {pixels, stride, size};
  if (sharpens) {
    sharpen({pixels, stride, size}, effect_->values[0], pixels + bytes);
    pixels += bytes;
  } else {
    apply_statistics(*effect_, {pixels, bytes});
  }
  return Pixels{pixels, stride, size}.part(window);
}

}  // namespace flowrun::runtime
