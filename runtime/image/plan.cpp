#include "runtime/image/plan.hpp"

#include <flowrun/canvases.h>

#include <algorithm>
#include <cmath>

#include "runtime/image/intermediate.hpp"
#include "runtime/image/kernels.hpp"

namespace flowrun::runtime {
namespace {

// Each layer holds its decoded window while an image is rendered.
constexpr std::size_t most_layers = 16;

// Whether a step of one new pixel, (x, y) in the current image, asks for detail that the plan has already given up.
bool wants_lost_detail(const Affine& to_source, double x, double y) {
  const double step = std::hypot(x, y);
  const double source_step = std::hypot(to_source.xx * x + to_source.xy * y, to_source.yx * x + to_source.yy * y);
  return step < 0.99 && source_step > 1.01 * step;
}

// Two resamplings may become one if they have the same filter, and it interpolates. A table may have jumps, so it must
// not come to act on levels that were mixed after it.
bool can_resample(const Layer& layer, const Affine& back, Filter filter) {
  if (!layer.source) return true;
  if (!layer.colors.tables.empty()) return false;
  if (is_exact(layer.to_source)) return true;
  return layer.filter == filter && filter != Filter::nearest && !wants_lost_detail(layer.to_source, back.xx, back.yx) &&
         !wants_lost_detail(layer.to_source, back.xy, back.yy);
}

}  // namespace

void Recoloring::append(const Recoloring& more) {
  for (ColorOp op : more.ops) {
    if (op.kind == FLOWRUN_COLOR_TABLE) op.values[0] += float(tables.size());
    ops.push_back(op);
  }
  tables.insert(tables.end(), more.tables.begin(), more.tables.end());
}

ImagePlan::ImagePlan(std::shared_ptr<const PixelSource> source, Size size) : size_(size) {
  layers_.emplace_back(std::move(source), size);
}

void ImagePlan::nest(const std::optional<ColorOp>& effect) {
  const Size size = size_;
  *this = ImagePlan(std::make_shared<Intermediate>(std::move(*this), effect), size);
}

bool ImagePlan::can_warp(const Affine& map, Size size, const Color& fill, Filter filter) const {
  const Affine back = map.inverse();
  if (!is_exact(map) &&
      !std::ranges::all_of(layers_, [&](const Layer& layer) { return can_resample(layer, back, filter); })) {
    return false;
  }
  // The new fill starts at the current image's edge, which only upright windows can stand for.
  return !pads(map, size_, size) ||
         (!overlaps_ && fill_.value_or(fill) == fill && std::ranges::all_of(layers_, is_upright, &Layer::to_source));
}

void ImagePlan::warp(const Affine& map, Size size, const Color& fill, Filter filter) {
  if (!can_warp(map, size, fill, filter)) nest();
  if (pads(map, size_, size)) fill_ = fill;
  size_ = size;
  const Affine back = map.inverse();
  for (Layer& layer : layers_) {
    layer.move(back, size);
    if (!is_exact(map)) layer.filter = filter;
  }
  drop_hidden_layers();
}

void ImagePlan::drop_hidden_layers() {
  std::erase_if(layers_, [](const Layer& layer) { return layer.window.empty(); });
  for (auto layer = layers_.end(); layer != layers_.begin();) {
    --layer;
    if (layer->opacity < 1 || !layer->window.contains(layer->seen(size_))) continue;
    layers_.erase(layers_.begin(), layer);
    fill_.reset();
    break;
  }
  overlaps_ = overlaps_ && (layers_.size() > 1 || (fill_ && !layers_.empty() && layers_[0].opacity < 1));
}

void ImagePlan::recolor(const Recoloring& colors) {
  if (std::ranges::any_of(layers_, [](const Layer& layer) { return layer.opacity < 1; })) nest();
  for (Layer& layer : layers_) {
    if (layer.source) {
      layer.colors.append(colors);
    } else {
      layer.color = recolored(layer.color, colors);
    }
  }
  if (fill_) fill_ = recolored(*fill_, colors);
}

void ImagePlan::recolor(const ColorOp& op) {
  if (op.kind >= FLOWRUN_COLOR_CONTRAST) return nest(op);
  recolor(Recoloring{{op}, {}});
}

void ImagePlan::map_levels(const LevelTable& table) {
  recolor(Recoloring{{ColorOp{{FLOWRUN_COLOR_TABLE, {}}}}, {table}});
}

// The layer's map is from this plan's output.
void ImagePlan::add(Layer layer) {
  layer.move({}, size_);
  if (layer.window.empty() || layer.opacity == 0) return;
  if (layers_.size() >= most_layers) nest();
  const Region area = layer.area();
  overlaps_ = overlaps_ || layer.opacity < 1 ||
              std::ranges::any_of(layers_, [&](const Layer& lower) { return !lower.area().within(area).empty(); });
  layers_.push_back(std::move(layer));
  drop_hidden_layers();
}

void ImagePlan::cover(const flowrun_rect& area, const Color& color) {
  Layer layer(nullptr, {area.width, area.height});
  layer.color = color;
  layer.to_source = Affine::shift(-double(area.x), -double(area.y));
  add(std::move(layer));
}

void ImagePlan::paste(ImagePlan other, int x, int y, float opacity) {
  // Only an upright window can stand for the other image's edge.
  if (other.fill_ || other.layers_.size() > 1 || !is_upright(other.layers_[0].to_source)) other.nest();
  Layer& layer = other.layers_[0];
  layer.to_source = Affine::shift(-double(x), -double(y)).then(layer.to_source);
  layer.opacity = opacity;
  add(std::move(layer));
}

std::optional<ImagePlan> ImagePlan::resampled(const Region& region, const Affine& back, Size size,
                                              Filter filter) const {
  ImagePlan result = *this;
  result.size_ = size;
  for (Layer& layer : result.layers_) {
    if (!can_resample(layer, back, filter)) return std::nullopt;
    layer.window = layer.window.within(region.mapped(layer.to_source));
    layer.to_source = back.then(layer.to_source);
    layer.filter = filter;
  }
  result.drop_hidden_layers();
  return result;
}

ImagePlan ImagePlan::part(int shrink, const flowrun_rect& rect) const {
  ImagePlan result = *this;
  result.size_ = {rect.width, rect.height};
  const Affine back = Affine::shift(rect.x, rect.y).then(Affine::scale(shrink, shrink));
  for (Layer& layer : result.layers_) {
    layer.to_source = back.then(layer.to_source);
    const Affine& map = layer.to_source;
    const double reach =
        is_exact(map) ? 0 : 2 * std::max({1.0, std::hypot(map.xx, map.xy), std::hypot(map.yx, map.yy)});
    const auto [x0, y0, x1, y1] = layer.seen(result.size_);
    layer.window = layer.window.within({x0 - reach, y0 - reach, x1 + reach, y1 + reach});
  }
  result.drop_hidden_layers();
  return result;
}

}  // namespace flowrun::runtime
