#include "runtime/sample/staged_image.hpp"

#include <flowrun/canvases.h>

#include <algorithm>

#include "runtime/image/intermediate.hpp"
#include "runtime/image/shared_windows.hpp"

namespace flowrun::runtime {
namespace {

// A device decodes whole images at full scale, and a batch of larger ones than this would crowd out the model.
constexpr double most_pixels_on_device = 13e6;

bool is_for_device(const Layer& layer, ImageRoute route) {
  return route == ImageRoute::jpeg && !layer.source->jpeg().empty() &&
         double(layer.source_size.width) * layer.source_size.height <= most_pixels_on_device;
}

Buffer dense_copy(const Pixels& pixels, BufferPool& pool) {
  Buffer memory = pool.acquire(pixels.dense_bytes());
  pixels.copy_to(memory.get());
  return memory;
}

}  // namespace

void StagedLayer::decode(BufferPool& pool) {
  place = locate_window(layer, layer.source->max_shrink());
  if (SharedWindows::Window* shared = SharedWindows::find(*layer.source, place)) {
    if (!shared->staged) shared->staged = dense_copy(shared->pixels, pool);
    memory = shared->staged;
    memory_size = shared->pixels.size;
    rect = shared->place_of(place.rect);
    return;
  }
  thread_local Scratch scratch;
  memory = dense_copy(layer.source->decode(place.shrink, place.rect, scratch), pool);
  memory_size = {place.rect.width, place.rect.height};
  rect = {0, 0, place.rect.width, place.rect.height};
}

StagedImage::StagedImage(ImagePlan planned, const Normalization& normalized, ImageRoute route, BufferPool& pool)
    : plan(std::move(planned)), normalization(normalized) {
  add(plan, route, pool);
}

std::size_t StagedImage::add(const ImagePlan& part, ImageRoute route, BufferPool& pool) {
  StagedCanvas canvas{.size = part.size(), .fill = part.fill()};
  for (const Layer& layer : part.layers()) {
    StagedLayer& staged = canvas.layers.emplace_back(StagedLayer{.layer = rearranged(layer).value_or(layer)});
    if (!layer.source) {
      staged.place = {.to_source = layer.to_source, .visible = layer.window};
    } else if (const auto* inner = dynamic_cast<const Intermediate*>(staged.layer.source.get())) {
      const flowrun_rect rect = (staged.place = locate_window(staged.layer, inner->max_shrink())).rect;
      const std::size_t made = add(inner->plan_for(staged.place.shrink, rect), route, pool);
      const std::optional<ColorOp>& effect = inner->effect();
      const std::size_t shown = effect ? add_effect(made, *effect) : made;
      staged.canvas = shown;
      staged.rect = effect ? rect : flowrun_rect{0, 0, rect.width, rect.height};
      canvas.depth = std::max(canvas.depth, canvases[shown].depth + 1);
    } else if (!is_for_device(layer, route)) {
      staged.decode(pool);
    }
  }
  canvases.push_back(std::move(canvas));
  return canvases.size() - 1;
}

std::size_t StagedImage::add_effect(std::size_t canvas, const ColorOp& effect) {
  const Size size = canvases[canvas].size;
  const flowrun_rect whole{0, 0, size.width, size.height};
  StagedLayer copy{
      .layer = Layer(nullptr, size), .place = {1, whole, {}, Region::of(size)}, .canvas = canvas, .rect = whole};
  if (effect.kind == FLOWRUN_COLOR_SHARPEN) {
    copy.sharpen = effect.values[0] - 1;
  } else {
    canvases[canvas].statistics = effect;
    copy.takes_table = true;
    copy.layer.colors.ops.push_back({{FLOWRUN_COLOR_TABLE, {}}});
  }
  canvases.push_back({.size = size, .layers = {std::move(copy)}, .depth = canvases[canvas].depth + 1});
  return canvases.size() - 1;
}

}  // namespace flowrun::runtime
