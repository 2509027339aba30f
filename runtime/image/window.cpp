#include "runtime/image/window.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/image/intermediate.hpp"

namespace flowrun::runtime {
namespace {

// A decoder shrinks with a box filter, which lets some fine patterns through. Leaving at least this factor to our own
// filter halves the worst of them, for about 3% of the speed.
constexpr double least_own_shrink = 2;

flowrun_rect rect_around(const Region& region) {
  constexpr double slack = 1e-8;
  const auto x = int(std::floor(region.x0 + slack));
  const auto y = int(std::floor(region.y0 + slack));
  return {x, y, int(std::ceil(region.x1 - slack)) - x, int(std::ceil(region.y1 - slack)) - y};
}

int choose_shrink(const Affine& to_source, int max_shrink) {
  const double finest = std::min(std::hypot(to_source.xx, to_source.yx), std::hypot(to_source.xy, to_source.yy));
  int shrink = 1;
  while (2 * shrink <= max_shrink && 2 * shrink * least_own_shrink <= finest) shrink *= 2;
  return shrink;
}

// The layer keeps its filter, colours and opacity.
Layer with_intermediate(Layer layer, ImagePlan plan, const Affine& to_source, const Region& window) {
  layer.source_size = plan.size();
  layer.source = std::make_shared<Intermediate>(std::move(plan), std::nullopt);
  layer.to_source = to_source;
  layer.window = window;
  return layer;
}

std::optional<Layer> prefiltered(const Layer& layer) {
  const Affine& map = layer.to_source;
  // How far apart the samples lie along each axis of the source. A shear alone leaves that at 1.
  const double across = std::abs(map.determinant()) / std::hypot(map.yx, map.yy);
  const double down = std::abs(map.determinant()) / std::hypot(map.xx, map.xy);
  if (std::max(across, down) < 1.05) return std::nullopt;

  const auto [x0, y0, x1, y1] = layer.window;
  const Size size{int(std::ceil((x1 - x0) / std::max(1.0, across))), int(std::ceil((y1 - y0) / std::max(1.0, down)))};
  const Affine shrink = Affine::shift(-x0, -y0).then(Affine::scale(size.width / (x1 - x0), size.height / (y1 - y0)));
  ImagePlan upright(layer.source, layer.source_size);
  upright.warp(shrink, size, {}, layer.filter);
  return with_intermediate(layer, std::move(upright), map.then(shrink), Region::of(size));
}

std::optional<Layer> at_final_size(const Layer& layer) {
  if (std::abs(layer.to_source.determinant()) < 1.05) return std::nullopt;
  const auto* inner = dynamic_cast<const Intermediate*>(layer.source.get());
  if (inner == nullptr || inner->effect()) return std::nullopt;
  const Region area = layer.area();
  const flowrun_rect rect = rect_around(area);
  const Size size{rect.width, rect.height};
  const Affine into_rect = Affine::shift(-rect.x, -rect.y);
  std::optional<ImagePlan> plan =
      inner->plan().resampled(layer.window, into_rect.inverse().then(layer.to_source), size, layer.filter);
  if (!plan) return std::nullopt;
  return with_intermediate(layer, std::move(*plan), into_rect, area.mapped(into_rect));
}

}  // namespace

WindowPlace locate_window(const Layer& layer, int max_shrink) {
  const int shrink = layer.filter == Filter::nearest ? 1 : choose_shrink(layer.to_source, max_shrink);
  const Affine scale = Affine::scale(1.0 / shrink, 1.0 / shrink);
  const flowrun_rect rect = rect_around(layer.window.mapped(scale));
  const Affine into_window = scale.then(Affine::shift(-rect.x, -rect.y));
  return {shrink, rect, layer.to_source.then(into_window), layer.window.mapped(into_window)};
}

std::optional<Layer> rearranged(const Layer& layer) {
  if (!layer.source || layer.filter == Filter::nearest) return std::nullopt;
  return is_upright(layer.to_source) ? at_final_size(layer) : prefiltered(layer);
}

}  // namespace flowrun::runtime
