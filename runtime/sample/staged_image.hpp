// An image on its way to a device: its plan as canvases, with the decoded windows or the files that they show.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/image/render.hpp"
#include "runtime/image/window.hpp"
#include "runtime/sample/buffer.hpp"

namespace flowrun::runtime {

// What a batch's images leave the CPU as.
enum class ImageRoute : std::uint8_t { floats, windows, jpeg };

struct StagedLayer {
  Layer layer;
  WindowPlace place;

  // Its pixels are the part `rect` of an earlier canvas or of `memory`. With neither, a device decodes its file.
  std::optional<std::size_t> canvas;
  Buffer memory;  // dense RGB
  Size memory_size;
  flowrun_rect rect{};

  // These carry out the effect of that canvas, all of which it then copies.
  bool takes_table = false;
  float sharpen = 0;

  bool needs_decoding() const { return layer.source && !canvas && !memory; }
  std::size_t memory_bytes() const { return Pixels{.size = memory_size}.dense_bytes(); }

  void decode(BufferPool& pool);
};

struct StagedCanvas {
  Size size;
  std::optional<Color> fill;
  std::vector<StagedLayer> layers;
  std::optional<ColorOp> statistics;  // the effect that its levels are counted for
  std::size_t depth = 0;              // the passes that must come before it
};

struct StagedImage {
  ImagePlan plan;
  Normalization normalization;
  std::vector<StagedCanvas> canvases;  // the last is the image, and the others are its intermediates

  StagedImage(ImagePlan planned, const Normalization& normalized, ImageRoute route, BufferPool& pool);

 private:
  std::size_t add(const ImagePlan& part, ImageRoute route, BufferPool& pool);
  std::size_t add_effect(std::size_t canvas, const ColorOp& effect);
};

}  // namespace flowrun::runtime
