// What the augmenters have asked for so far, in a form that one pass over the pixels can deliver. What one pass cannot,
// it does by making itself the source of a new plan.
#pragma once

#include <flowrun/color.hpp>
#include <flowrun/sample.hpp>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/image/source.hpp"
#include "runtime/image/view.hpp"

namespace flowrun::runtime {

// Operations on one pixel at a time. One of the kind FLOWRUN_COLOR_TABLE has the number of its table.
struct Recoloring {
  std::vector<ColorOp> ops;
  std::vector<LevelTable> tables;

  void append(const Recoloring& more);
};

// One source in an image. It is transparent outside its window.
struct Layer : View {
  std::shared_ptr<const PixelSource> source;  // null if it is all `color`
  Color color;
  Filter filter = Filter::bilinear;
  Recoloring colors;  // after resampling
  float opacity = 1;

  Layer(std::shared_ptr<const PixelSource> pixels, Size size) : View(size), source(std::move(pixels)) {}
};

class ImagePlan {
 public:
  ImagePlan(std::shared_ptr<const PixelSource> source, Size size);

  Size size() const { return size_; }

  // The lowest first. flowrun_canvas says how they share a pixel.
  const std::vector<Layer>& layers() const { return layers_; }

  // What shows where no layer does, after the colour operations that followed it. None if the lowest layer covers all.
  const std::optional<Color>& fill() const { return fill_; }

  // False if no two layers lie over each other, and all are opaque.
  bool overlaps() const { return overlaps_; }

  // Each gives what it would give on the rendered image.
  void warp(const Affine& map, Size size, const Color& fill, Filter filter = Filter::bilinear);
  void recolor(const ColorOp& op);
  void map_levels(const LevelTable& table);
  void cover(const flowrun_rect& area, const Color& color);
  void paste(ImagePlan other, int x, int y, float opacity);

  // The plan for a part of its image, which may be shrunk. Unlike after a crop, the filters reach beyond that part.
  ImagePlan part(int shrink, const flowrun_rect& rect) const;

  // The plan for a `region` of its image, on the pixels of another that `back` leads from. Whatever it gives outside
  // that region is not to be shown. Nothing if that would differ from rendering first.
  std::optional<ImagePlan> resampled(const Region& region, const Affine& back, Size size, Filter filter) const;

  // For a plan of one layer. The new source has the same pixels.
  void replace_source(std::shared_ptr<const PixelSource> source) { layers_.at(0).source = std::move(source); }

 private:
  bool can_warp(const Affine& map, Size size, const Color& fill, Filter filter) const;
  void nest(const std::optional<ColorOp>& effect = std::nullopt);
  void recolor(const Recoloring& colors);
  void add(Layer layer);
  void drop_hidden_layers();

  Size size_;
  std::vector<Layer> layers_;
  std::optional<Color> fill_;
  bool overlaps_ = false;
};

}  // namespace flowrun::runtime
