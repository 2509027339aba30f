#include "runtime/image/shared_windows.hpp"

#include <algorithm>
#include <flowrun/error.hpp>

#include "runtime/image/intermediate.hpp"

namespace flowrun::runtime {
namespace {

thread_local SharedWindows* open_windows = nullptr;
thread_local std::deque<Scratch> window_memory;  // by window

flowrun_rect around(const flowrun_rect& a, const flowrun_rect& b) {
  const int x = std::min(a.x, b.x);
  const int y = std::min(a.y, b.y);
  return {x, y, std::max(a.x + a.width, b.x + b.width) - x, std::max(a.y + a.height, b.y + b.height) - y};
}

double pixels_in(const flowrun_rect& rect) { return double(rect.width) * rect.height; }

}  // namespace

SharedWindows::SharedWindows() { open_windows = this; }
SharedWindows::~SharedWindows() { open_windows = nullptr; }

void SharedWindows::expect(const ImagePlan& plan) {
  for (const Layer& layer : plan.layers()) {
    if (!layer.source) continue;
    const std::optional<Layer> other = rearranged(layer);
    expect(other ? *other : layer);
  }
}

// Without an effect, an intermediate is not shared, since its rounding depends on the window.
void SharedWindows::expect(const Layer& layer) {
  const WindowPlace place = locate_window(layer, layer.source->max_shrink());
  const auto* intermediate = dynamic_cast<const Intermediate*>(layer.source.get());
  if (intermediate != nullptr) expect(intermediate->plan_for(place.shrink, place.rect));
  if (intermediate != nullptr && !intermediate->effect()) return;
  auto window = std::ranges::find_if(
      windows_, [&](const Window& known) { return known.source == layer.source && known.shrink == place.shrink; });
  if (window == windows_.end()) window = windows_.insert(window, {layer.source, place.shrink, place.rect});
  window->rect = around(window->rect, place.rect);
  window->separately += pixels_in(place.rect);
  ++window->uses;
}

SharedWindows::Window* SharedWindows::find(const PixelSource& source, const WindowPlace& place) {
  if (open_windows == nullptr) return nullptr;
  for (std::size_t i = 0; i < open_windows->windows_.size(); ++i) {
    Window& window = open_windows->windows_[i];
    if (window.source.get() != &source || window.shrink != place.shrink) continue;
    if (window.uses < 2 || pixels_in(window.rect) > window.separately ||
        pixels_in(around(window.rect, place.rect)) > pixels_in(window.rect)) {
      return nullptr;
    }
    if (window.pixels.data != nullptr) return &window;
    if (window_memory.size() <= i) window_memory.resize(i + 1);
    try {
      window.pixels = source.decode(window.shrink, window.rect, window_memory[i]);
      return &window;
    } catch (const Unreadable&) {
      window.uses = 0;  // the damage may lie outside some of the images
    }
  }
  return nullptr;
}

Pixels SharedWindows::decode(const PixelSource& source, const WindowPlace& place, Scratch& scratch) {
  const Window* shared = find(source, place);
  return shared != nullptr ? shared->pixels.part(shared->place_of(place.rect))
                           : source.decode(place.shrink, place.rect, scratch);
}

}  // namespace flowrun::runtime
