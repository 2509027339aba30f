#include "runtime/device/passes.hpp"

#include <algorithm>
#include <utility>

namespace flowrun::runtime {
namespace {

template <class T>
Passes::Piece piece_of(const std::vector<T>& values) {
  return std::as_bytes(std::span(values));
}

Pixels dense_pixels(const void* first, Size size) {
  return {static_cast<const std::uint8_t*>(first), std::ptrdiff_t{3} * size.width, size};
}

flowrun_layer layer_of(const StagedLayer& staged, const Pixels& window, bool covers) {
  const auto& [xx, xy, dx, yx, yy, dy] = staged.place.to_source;
  const auto& [x0, y0, x1, y1] = staged.place.visible;
  const auto& [red, green, blue] = staged.layer.color.rgb;
  return {.pixels = window.data,
          .color_count = std::int32_t(staged.layer.colors.ops.size()),
          .width = window.size.width,
          .height = window.size.height,
          .stride = std::int32_t(window.stride),
          .filter = std::int32_t(staged.layer.filter),
          .is_oblique = is_upright(staged.place.to_source) ? 0 : 1,
          .covers = covers ? 1 : 0,
          .map = {float(xx), float(xy), float(dx), float(yx), float(yy), float(dy)},
          .visible = {float(x0), float(y0), float(x1), float(y1)},
          .color = {red, green, blue},
          .opacity = staged.layer.opacity,
          .sharpen = staged.sharpen};
}

}  // namespace

void Passes::add(const StagedImage& image, BatchFormat format, void* target) {
  const std::size_t first = entries_.size();
  for (const StagedCanvas& canvas : image.canvases) {
    const bool is_last = &canvas == &image.canvases.back();
    entries_.push_back(is_last ? Entry{&canvas, first, format, image.normalization, target}
                               : Entry{&canvas, first, rgb_bytes, {}, nullptr, scratch_bytes_, statistics_.size()});
    if (!is_last) scratch_bytes_ += dense_pixels(nullptr, canvas.size).dense_bytes();
    if (canvas.statistics) statistics_.emplace_back();
    for (const StagedLayer& staged : canvas.layers) {
      const Recoloring& colors = staged.layer.colors;
      ops_.insert(ops_.end(), colors.ops.begin(), colors.ops.end());
      tables_.insert(tables_.end(), colors.tables.begin(), colors.tables.end());
      layers_.emplace_back();
      if (staged.memory) windows_.emplace_back(staged.memory.get(), staged.memory_bytes());
    }
  }
  canvases_.resize(entries_.size());
}

std::vector<Passes::Piece> Passes::pieces() {
  const auto address = [](Piece piece) { return piece.data(); };
  std::ranges::sort(windows_, std::less(), address);
  windows_.erase(std::ranges::unique(windows_, {}, address).begin(), windows_.end());
  std::vector<Piece> all = windows_;
  all.insert(all.end(),
             {piece_of(ops_), piece_of(tables_), piece_of(statistics_), piece_of(layers_), piece_of(canvases_)});
  return all;
}

std::vector<flowrun_pass> Passes::build(std::uint8_t* scratch, const DecodedWindows& decoded,
                                        const std::function<std::byte*(Piece)>& place) {
  std::map<const std::byte*, const std::byte*> windows;
  for (const Piece window : windows_) windows[window.data()] = place(window);
  const auto* ops = reinterpret_cast<const flowrun_color_op*>(place(piece_of(ops_)));
  const auto* tables = reinterpret_cast<const std::uint8_t*>(place(piece_of(tables_)));
  std::byte* const statistics = place(piece_of(statistics_));
  const auto histogram_of = [&](const Entry& entry) { return statistics + entry.counted * sizeof(Statistics); };
  const auto table_of = [&](const Entry& entry) {
    return reinterpret_cast<std::uint8_t*>(histogram_of(entry) + offsetof(Statistics, table));
  };

  std::vector<std::size_t> first_layers;
  std::size_t next = 0;
  for (const Entry& entry : entries_) {
    first_layers.push_back(next);
    for (const StagedLayer& staged : entry.canvas->layers) {
      const Entry* shown = staged.canvas ? &entries_[entry.first + *staged.canvas] : nullptr;
      Pixels window;
      if (shown != nullptr) window = dense_pixels(scratch + shown->offset, shown->canvas->size).part(staged.rect);
      if (staged.memory) window = dense_pixels(windows.at(staged.memory.get()), staged.memory_size).part(staged.rect);
      if (staged.needs_decoding()) window = decoded.at(&staged);
      flowrun_layer& layer = layers_[next] =
          layer_of(staged, window, next == first_layers.back() && !entry.canvas->fill);
      layer.colors = std::exchange(ops, ops + layer.color_count);
      layer.tables = std::exchange(tables, tables + piece_of(staged.layer.colors.tables).size());
      if (shown != nullptr && staged.takes_table) layer.tables = table_of(*shown);
      ++next;
    }
  }
  const auto* layers = reinterpret_cast<const flowrun_layer*>(place(piece_of(layers_)));

  // All finished images wait for the last pass, so that the passes before it are small.
  std::size_t last = 0;
  for (const Entry& entry : entries_) last = std::max(last, entry.canvas->depth);
  std::vector<flowrun_pass> passes(entries_.empty() ? 0 : last + 1);
  next = 0;
  for (std::size_t depth = 0; depth < passes.size(); ++depth) {
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      const Entry& entry = entries_[i];
      const StagedCanvas& staged = *entry.canvas;
      if ((entry.target != nullptr ? last : staged.depth) != depth) continue;
      flowrun_canvas& canvas =
          canvases_[next++] = {.layers = layers + first_layers[i],
                               .target = entry.target != nullptr ? entry.target : scratch + entry.offset,
                               .layer_count = std::int32_t(staged.layers.size()),
                               .width = staged.size.width,
                               .height = staged.size.height,
                               .dtype = {entry.format.dtype.code, entry.format.dtype.bits, 1},
                               .channels_last = entry.format.channels_last ? 1 : 0};
      std::ranges::copy(staged.fill.value_or(Color{}).rgb, canvas.fill);
      std::ranges::copy(entry.normalization.mean.rgb, canvas.mean);
      std::ranges::copy(entry.normalization.deviation.rgb, canvas.deviation);
      flowrun_pass& pass = passes[depth];
      pass = {nullptr, pass.count + 1, std::max(pass.width, canvas.width), std::max(pass.height, canvas.height),
              pass.has_histograms};
      if (!staged.statistics) continue;
      canvas.histogram = reinterpret_cast<std::uint32_t*>(histogram_of(entry));
      canvas.table = table_of(entry);
      canvas.effect = flowrun_color_op(*staged.statistics);
      pass.has_histograms = 1;
    }
  }
  const auto* canvases = reinterpret_cast<const flowrun_canvas*>(place(piece_of(canvases_)));
  for (flowrun_pass& pass : passes) pass.canvases = std::exchange(canvases, canvases + pass.count);
  return passes;
}

}  // namespace flowrun::runtime
