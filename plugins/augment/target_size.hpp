// The size that a stage gives an image: `size` for a square, or `width` and `height`.
#pragma once

#include <algorithm>
#include <cmath>
#include <flowrun/stage.hpp>
#include <optional>
#include <vector>

#include "plugins/augment/raster_checks.hpp"

namespace flowrun::augment {

class TargetSize {
 public:
  static constexpr int longest = 1 << 15;

  void add_to(Schema& schema) {
    schema.param("size", size_, "The side of a square result, in pixels.").between(1, longest);
    schema.param("width", width_, "With `height`, in place of `size`.").between(1, longest);
    schema.param("height", height_, "With `width`, in place of `size`.").between(1, longest);
  }

  // None if none of the three is set.
  std::optional<Size> get() const {
    if (width_ && height_ && !size_) return Size{*width_, *height_};
    if (width_ || height_) throw Refusal("the size is unclear\n  set either `size`, or both `width` and `height`");
    return size_ ? std::optional(Size{*size_, *size_}) : std::nullopt;
  }

  // Tells the stages that follow, such as a model whose layers depend on it.
  void announce(Setup& setup) const { announce(setup, get()); }

  // No size if it varies. `padding` is for images that have kept their aspect.
  static void announce(Setup& setup, const std::optional<Size>& size,
                       const std::optional<Color>& padding = std::nullopt) {
    Value& fields = setup.stream.entry(&contract::Stream::fields);
    for (const std::string& name : fields.keys()) {
      if (is_raster(fields[name])) {
        set_sides(fields.entry(name), size.value_or(Size{}));
      } else if (fields[name][&contract::FieldDescription::meaning] != Value(name_of(Meaning::image))) {
        continue;
      }
      fields.entry(name).erase(&contract::FieldDescription::size);
      fields.entry(name).erase(&contract::FieldDescription::padded_with);
      if (size && padding) {
        fields.entry(name).entry(&contract::FieldDescription::padded_with) = Value::list(padding->rgb);
      }
      if (size) {
        fields.entry(name).entry(&contract::FieldDescription::size) = Value::list({size->width, size->height});
      }
    }
  }

  // For a stage after which a raster's size varies.
  static void announce_varying_raster(Setup& setup) {
    if (has_raster(setup)) announce(setup, std::nullopt);
  }

  // Of the image or the raster that reaches a stage, if all have the same.
  static std::optional<Size> known(const Setup& setup) {
    const auto fields = get_key(setup.stream, &contract::Stream::fields);
    const std::optional<std::array<int, 2>>& sides = fields[fields.contains("image") ? "image" : "input"].size;
    return sides ? std::optional(Size{(*sides)[0], (*sides)[1]}) : std::nullopt;
  }

 private:
  static void set_sides(Value& raster, Size size) {
    const Value shape = raster[&contract::FieldDescription::shape];
    if (shape.size() != 3) return;
    raster.entry(&contract::FieldDescription::shape) = Value::list({shape.items()[0], size.height, size.width});
  }

  std::optional<int> size_;
  std::optional<int> width_;
  std::optional<int> height_;
};

// `sizes`: one side for each batch, so that a model learns at several scales.
struct BatchSizes {
  std::vector<int> sides;

  void add_to(Schema& schema) {
    schema.param("sizes", sides, "In place of `size`: each batch takes one of these at random.")
        .between(1, TargetSize::longest);
  }

  Size draw(const Sample& sample) const {
    const int side = sides[sample.batch_random().integer<std::size_t>(0, sides.size() - 1)];
    return {side, side};
  }
};

// The nearest whole size, of at least one pixel.
inline Size scaled(Size size, double factor) {
  return {std::max(1, int(std::lround(size.width * factor))), std::max(1, int(std::lround(size.height * factor)))};
}

inline void stretch(Sample& sample, Size size, Filter filter) {
  const auto [width, height] = sample.size();
  sample.warp(Affine::scale(double(size.width) / width, double(size.height) / height), size, std::nullopt, filter);
}

}  // namespace flowrun::augment
