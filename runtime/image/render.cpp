#include "runtime/image/render.hpp"

#include <algorithm>
#include <cmath>
#include <memory>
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
    is_direct_ = layers.size() == 1 && layers[0].opacity == 1 && (!plan.fill() || layers_[0]->is_resampled());
    const std::size_t pitch = hwy::RoundUpTo(std::size_t(width_), 16) + row_padding + 16;
    workspace.planes.assign((is_direct_ ? 3 : 7) * pitch, 0);
    float* const first = workspace.planes.data();
    row_ = {first, first + pitch, first + 2 * pitch};
    if (is_direct_) return;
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
    is_direct_ ? make_direct(y) : make_layered(y);
    return row_;
  }

 private:
  // A lone layer is made in its place.
  void make_direct(int y) {
    LayerRows& layer = *layers_[0];
    const Columns columns = layer.reach(y);
    if (columns.size() == 0) {
      if (!std::exchange(row_is_fill_, true)) fill_between(0, width_);
      return;
    }
    row_is_fill_ = false;
    layer.make(y, columns, {row_[0] + columns.begin, row_[1] + columns.begin, row_[2] + columns.begin});
    if (!plan_.fill()) return;
    fill_between(0, columns.begin);
    fill_between(columns.end, width_);
    const LayerRows::Coverage coverage = layer.coverage(y, columns);
    const std::size_t stride = coverage.row < 1 ? 1 : std::max<std::size_t>(1, columns.size() - 1);
    for (std::size_t x = 0; x < columns.size(); x += stride) {
      const float share = coverage.row * coverage.columns[x];
      for (std::size_t channel = 0; channel < 3; ++channel) {
        float& level = row_[channel][std::size_t(columns.begin) + x];
        level = level * share + fill_.rgb[channel] * (1 - share);
      }
    }
  }

  void make_layered(int y) {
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
    for (std::size_t channel = 0; channel < 3; ++channel) {
      std::fill(row_[channel] + begin, row_[channel] + end, fill_.rgb[channel]);
    }
  }

  const ImagePlan& plan_;
  std::vector<std::unique_ptr<LayerRows>>& layers_;
  int width_;
  Color fill_;
  bool is_direct_ = false;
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
}

}  // namespace flowrun::runtime
