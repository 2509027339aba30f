#include "plugins/decode/baseline/window.hpp"

#include <hwy/aligned_allocator.h>

#include <memory>

#include "plugins/decode/baseline/blocks.hpp"
#include "plugins/decode/baseline/kernels.hpp"
#include "plugins/decode/baseline/scan.hpp"

namespace flowrun::decode {
namespace {

constexpr int divide_up(int number, int divisor) { return (number + divisor - 1) / divisor; }

// One component on its way through, a row of units at a time.
class Plane {
 public:
  // `block_size` is in samples.
  void prepare(const Component& component, Size block_size, int units) {
    unit_blocks_ = component.blocks;
    block_size_ = block_size;
    blocks_ = std::size_t(units) * std::size_t(unit_blocks_.width);
    row_length_ = (blocks_ / group_blocks + 1) * group_length;
    coefficients_.assign(row_length_ * std::size_t(2 * unit_blocks_.height), 0);
    for (std::size_t i = 0; i < 64; ++i) {
      for (std::size_t block = 0; block < group_blocks; ++block) {
        steps_[block_offset(block) + coefficient_places[i]] = component.steps[i];
      }
    }
    stride_ = hwy::RoundUpTo(blocks_ * std::size_t(block_size.width), margin) + margin + spare_bytes;
    samples_.resize(stride_ * kept_rows);
  }

  // It has two slots, each for a row of units.
  std::int16_t* block_row(int slot, int y) {
    return &coefficients_[std::size_t(slot * unit_blocks_.height + y) * row_length_];
  }

  // Then repeats the outermost of each row's `width` samples, which interpolation needs at the image's edges.
  void transform(int slot, int unit_row, int width) {
    for (int y = 0; y < unit_blocks_.height; ++y) {
      const int top = (unit_row * unit_blocks_.height + y) * block_size_.height;
      transform_blocks(block_row(slot, y), blocks_, steps_.data(), block_size_, row(top), std::ptrdiff_t(stride_));
      for (int i = 0; i < block_size_.height && width > 0; ++i) {
        std::uint8_t* samples = row(top + i);
        samples[-1] = samples[0];
        samples[width] = samples[width - 1];
      }
    }
  }

  // `y` counts from the image's top.
  std::uint8_t* row(int y) { return &samples_[std::size_t(y) % kept_rows * stride_ + margin]; }

 private:
  static constexpr std::size_t kept_rows = 32;  // two rows of units
  static constexpr std::size_t margin = 64;

  alignas(64) std::array<std::int16_t, group_length> steps_{};
  Size unit_blocks_;
  Size block_size_;
  std::size_t blocks_ = 0;
  std::size_t row_length_ = 0;
  std::size_t stride_ = 0;
  hwy::AlignedVector<std::int16_t> coefficients_;
  hwy::AlignedVector<std::uint8_t> samples_;
};

// It keeps its memory from image to image.
class WindowDecoder {
 public:
  Decoding decode(const Layout& layout, int shrink, const flowrun_rect& window, std::uint8_t* pixels,
                  EntryPoints* entries) {
    const Size sampling = layout.components[0].blocks;
    const int side = 8 / shrink;
    const Size unit{sampling.width * side, sampling.height * side};
    const Size units{divide_up(layout.size.width, 8 * sampling.width),
                     divide_up(layout.size.height, 8 * sampling.height)};
    if (entries != nullptr && layout.restart_interval == 0) entries->prepare(units.width * units.height);
    if (!scan_.open(layout, entries)) return Decoding::declined;

    // Shrunk chroma comes out of the transform at the luma's size. Otherwise a pixel needs its neighbours' too.
    reach_ = shrink == 1 ? Size{sampling.width - 1, sampling.height - 1} : Size{0, 0};
    grey_ = layout.components.size() == 1;
    last_chroma_row_ = (layout.size.height - 1) / 2;
    const int left = std::max(0, window.x - reach_.width) / unit.width;
    const int count = std::min(units.width, divide_up(window.x + window.width + reach_.width, unit.width)) - left;
    const int chroma_width = reach_.width * std::min(8 * count, divide_up(layout.size.width, 2) - 8 * left);

    std::array<BlockRows, 2> rows{};
    for (std::size_t i = 0, row = 0; i < layout.components.size(); ++i) {
      planes_[i].prepare(layout.components[i], i == 0 || shrink == 1 ? Size{side, side} : unit, count);
      for (int y = 0; y < layout.components[i].blocks.height; ++y, ++row) {
        rows[0][row] = planes_[i].block_row(0, y);
        rows[1][row] = planes_[i].block_row(1, y);
      }
    }

    const int bottom = window.y + window.height;
    const int last_row = std::min(units.height - 1, (bottom - 1 + reach_.height) / unit.height);
    bool has_next = false;  // in the second slot
    for (int y = window.y, unit_row = std::max(0, y - reach_.height) / unit.height; y < bottom; ++unit_row) {
      const int first = unit_row * units.width + left;
      const int slot = has_next ? 1 : 0;
      has_next = slot == 0 && unit_row < last_row && scan_.can_read_two(first, first + units.width, count);
      if (slot == 0 && !(has_next ? scan_.read_two(first, first + units.width, count, rows[0], rows[1])
                                  : scan_.read(first, count, rows[0]))) {
        return Decoding::damaged;
      }
      for (std::size_t i = 0; i < layout.components.size(); ++i) {
        planes_[i].transform(slot, unit_row, i > 0 ? chroma_width : 0);
      }
      const int ready = unit_row + 1 == units.height ? bottom : (unit_row + 1) * unit.height - reach_.height;
      for (; y < std::min(ready, bottom); ++y, pixels += baseline_stride(window.width)) {
        write_row(window.x - left * unit.width, y, std::size_t(window.width), pixels);
      }
    }
    return Decoding::done;
  }

 private:
  ChromaRow chroma(Plane& plane, int x, int y) const {
    if (grey_) return {};
    ChromaRow row{plane.row(y >> reach_.height) + (x >> reach_.width)};
    if (reach_.height > 0) row.far = plane.row(std::clamp(y / 2 + (y % 2 == 0 ? -1 : 1), 0, last_chroma_row_)) + x / 2;
    return row;
  }

  void write_row(int x, int y, std::size_t width, std::uint8_t* rgb) {
    const ChromaPlace half = x % 2 == 0 ? ChromaPlace::left_half : ChromaPlace::right_half;
    const ChromaPlace place = grey_ ? ChromaPlace::none : reach_.width > 0 ? half : ChromaPlace::whole;
    convert_to_rgb(planes_[0].row(y) + x, chroma(planes_[1], x, y), chroma(planes_[2], x, y), place, width, rgb);
  }

  std::array<Plane, 3> planes_;
  Scan scan_;
  Size reach_;  // of the chroma's interpolation, in pixels
  int last_chroma_row_ = 0;
  bool grey_ = false;
};

}  // namespace

std::size_t baseline_stride(int width) { return hwy::RoundUpTo(std::size_t{3} * std::size_t(width), spare_bytes); }

Decoding decode_baseline(Bytes file, Size size, int shrink, const flowrun_rect& window, std::uint8_t* pixels,
                         EntryPoints* entries) {
  const std::optional<Layout> layout = read_layout(file);
  if (!layout || layout->size != size) return Decoding::declined;
  thread_local const auto decoder = std::make_unique<WindowDecoder>();
  return decoder->decode(*layout, shrink, window, pixels, entries);
}

}  // namespace flowrun::decode
