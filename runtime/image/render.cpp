#include "runtime/image/render.hpp"

#include <hwy/cache_control.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "runtime/image/layer_rows.hpp"
#include "runtime/image/shared_windows.hpp"
#include "runtime/image/store.hpp"

namespace flowrun::runtime {
namespace {

// One of the thread's objects, which keep their memory. Rendering an intermediate needs more while some are in use.
template <class T>
class Borrowed {
 public:
  Borrowed() {
    if (idle().empty()) idle().push_back(std::make_unique<T>());
    object_ = std::move(idle().back());
    idle().pop_back();
  }
  ~Borrowed() { idle().push_back(std::move(object_)); }
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;

  T& operator*() const { return *object_; }
  T* operator->() const { return object_.get(); }

 private:
  static std::vector<std::unique_ptr<T>>& idle() {
    thread_local std::vector<std::unique_ptr<T>> objects;
    return objects;
  }

  std::unique_ptr<T> object_;
};

struct Workspace {
  std::vector<std::unique_ptr<LayerRows>> layers;
  hwy::AlignedVector<float> planes;
  Scratch decoded;
};

class RowMaker {
 public:
  RowMaker(const ImagePlan& plan, Workspace& workspace)
      : plan_(plan), layers_(workspace.layers), width_(plan.size().width), fill_(plan.fill().value_or(Color{})) {
    const std::vector<Layer>& layers = plan.layers();
    for (std::size_t i = 0; i < layers.size(); ++i) {
      if (layers_.size() <= i) layers_.push_back(std::make_unique<LayerRows>());
      layers_[i]->start(layers[i], plan.size(), i == 0 && !plan.fill());
    }
    are_tiles_ = !plan.overlaps() && (plan.fill() || layers.size() == 1);
    for (std::size_t i = 0; i < layers.size(); ++i) {
      are_tiles_ = are_tiles_ && (layers_[i]->is_resampled() || !plan.fill());
    }
    const bool needs_sum = !are_tiles_ || layers.size() > 1;
    const std::size_t pitch = hwy::RoundUpTo(std::size_t(width_), 16) + row_padding + 16;
    workspace.planes.assign((needs_sum ? 7 : 3) * pitch, 0);
    float* const first = workspace.planes.data();
    row_ = {first, first + pitch, first + 2 * pitch};
    if (!needs_sum) return;
    sum_ = {{first + 3 * pitch, first + 4 * pitch, first + 5 * pitch}, first + 6 * pitch};
    std::fill_n(sum_.left, pitch, 1);
  }

  ~RowMaker() {
    for (std::size_t i = 0; i < plan_.layers().size(); ++i) layers_[i]->finish();
  }
  RowMaker(const RowMaker&) = delete;
  RowMaker& operator=(const RowMaker&) = delete;

  // In levels of 255. Valid until the next call.
  const Planes& make(int y) {
    if (are_tiles_ && !plan_.fill()) {
      layers_[0]->make(y, {0, width_}, row_);
    } else if (!are_tiles_ || !make_tiled(y)) {
      make_layered(y);
    }
    return row_;
  }

 private:
  struct Tile {
    LayerRows* layer;
    Columns columns;
    LayerRows::Coverage coverage;
  };

  // Layers that lie side by side are made in their places, from the left. False for a row where tiles meet above each
  // other.
  bool make_tiled(int y) {
    std::array<Tile, 4> tiles{};
    std::size_t count = 0;
    for (std::size_t i = 0; i < plan_.layers().size(); ++i) {
      const Columns columns = layers_[i]->reach(y);
      if (columns.size() == 0) continue;
      const LayerRows::Coverage coverage = layers_[i]->coverage(y, columns);
      if (count == tiles.size() || (plan_.layers().size() > 1 && (coverage.row < 1 || columns.size() < 2))) {
        return false;
      }
      tiles[count] = {layers_[i].get(), columns, coverage};
      for (std::size_t at = count++; at > 0 && tiles[at - 1].columns.begin > columns.begin; --at) {
        std::swap(tiles[at - 1], tiles[at]);
      }
    }
    if (std::exchange(row_is_fill_, count == 0) && count == 0) return true;
    int done = 0;
    for (const Tile& tile : std::span(tiles).first(count)) {
      fill_between(done, tile.columns.begin + 1);
      place(y, tile);
      done = tile.columns.end;
    }
    fill_between(done, width_);
    return true;
  }

  // Only the pixels at a tile's edge are shared, with the fill or with the tile before it.
  void place(int y, const Tile& tile) {
    const Planes own{row_[0] + tile.columns.begin, row_[1] + tile.columns.begin, row_[2] + tile.columns.begin};
    const std::array before{*own[0], *own[1], *own[2]};
    tile.layer->make(y, tile.columns, own);
    const std::size_t size = tile.columns.size();
    for (std::size_t x = 0; x < size; x += tile.coverage.row < 1 ? 1 : std::max<std::size_t>(1, size - 1)) {
      const float share = tile.coverage.row * tile.coverage.columns[x];
      for (std::size_t channel = 0; channel < 3; ++channel) {
        const float fill = fill_.rgb[channel];
        own[channel][x] = own[channel][x] * share + fill * (1 - share) + (x == 0 ? before[channel] - fill : 0);
      }
    }
  }

  void make_layered(int y) {
    row_is_fill_ = false;
    for (std::size_t i = plan_.layers().size(); i-- > 0;) {
      const Columns columns = layers_[i]->reach(y);
      if (columns.size() == 0) continue;
      layers_[i]->make(y, columns, row_);
      const LayerRows::Coverage coverage = layers_[i]->coverage(y, columns);
      add_layer(row_, coverage.columns, coverage.row, plan_.layers()[i].opacity, columns.size(), sum_,
                std::size_t(columns.begin));
    }
    add_fill(sum_, fill_, std::size_t(width_), row_);
  }

  void fill_between(int begin, int end) {
    if (begin < end) fill_row(fill_, std::size_t(end - begin), {row_[0] + begin, row_[1] + begin, row_[2] + begin});
  }

  const ImagePlan& plan_;
  std::vector<std::unique_ptr<LayerRows>>& layers_;
  int width_;
  Color fill_;
  bool are_tiles_ = false;
  bool row_is_fill_ = false;
  Planes row_{};
  RowSum sum_{};
};

bool only_crops(const ImagePlan& plan) {
  if (plan.fill() || plan.layers().size() != 1) return false;
  const Layer& layer = plan.layers()[0];
  const Affine& map = layer.to_source;
  return layer.source && layer.colors.ops.empty() && map.xx == 1 && map.yy == 1 && is_exact(map) &&
         map.dx == layer.window.x0 && map.dy == layer.window.y0 && map.dx == std::floor(map.dx) &&
         map.dy == std::floor(map.dy) && layer.window.x1 == map.dx + plan.size().width &&
         layer.window.y1 == map.dy + plan.size().height;
}

}  // namespace

void render(const ImagePlan& plan, const Normalization& normalization, BatchFormat format, void* target) {
  const Borrowed<Workspace> workspace;
  if (format == rgb_bytes && only_crops(plan)) {
    const Layer& layer = plan.layers()[0];
    SharedWindows::decode(*layer.source, locate_window(layer, 1), workspace->decoded).copy_to(target);
    return;
  }
  Scaling scaling;
  for (std::size_t channel = 0; channel < 3; ++channel) {
    scaling.gain[channel] = 1 / normalization.deviation.rgb[channel];
    scaling.mean[channel] = normalization.mean.rgb[channel];
  }
  const auto width = std::size_t(plan.size().width);
  const auto height = std::size_t(plan.size().height);
  const std::size_t stride = width * format.dtype.bytes() * (format.channels_last ? 3 : 1);
  RowMaker rows(plan, *workspace);
  for (std::size_t y = 0; y < height; ++y) {
    store_row(rows.make(int(y)), width, scaling, format, static_cast<std::byte*>(target) + y * stride, width * height);
  }
  hwy::FlushStream();
}

}  // namespace flowrun::runtime
