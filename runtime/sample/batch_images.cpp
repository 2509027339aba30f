#include "runtime/sample/batch_images.hpp"

#include <algorithm>
#include <array>

#include "formats/formatted.hpp"

namespace flowrun::runtime {

void add_images(Record& batch, const std::string& name, std::int64_t slots, Size size, BatchFormat format) {
  constexpr std::array types{DType::of<float>(), DType{FLOWRUN_FLOAT, 16}, DType{FLOWRUN_BFLOAT, 16},
                             DType::of<std::uint8_t>()};
  if (std::ranges::count(types, format.dtype) == 0) {
    throw Error(formatted("images can be float32, float16, bfloat16 or uint8, and not {}", format.dtype.name()));
  }
  const Shape shape =
      format.channels_last ? Shape{slots, size.height, size.width, 3} : Shape{slots, 3, size.height, size.width};
  StoredField& images =
      batch.route == ImageRoute::floats
          ? batch.add(name, Meaning::image, format.dtype, shape)
          : batch.insert({.name = name, .meaning = Meaning::image, .dtype = format.dtype, .shape = shape});
  images.has_slots = true;
  images.channels_last = format.channels_last;
  if (batch.route != ImageRoute::floats) images.staged.resize(std::size_t(slots));
}

void place_image(Record& batch, const std::string& name, std::int64_t slot, Record& sample) {
  StoredField& images = batch.at(name);
  StoredField& picture = sample.at(name);
  if (!images.has_slots || !picture.is_picture() || slot < 0 || slot >= images.shape[0]) {
    throw Error(
        formatted("cannot place \"{}\", {}, in slot {} of {}", name, picture.shape.text(), slot, images.shape.text()));
  }
  const std::size_t down = images.channels_last ? 1 : 2;
  if (picture.shape[0] != images.shape[down] || picture.shape[1] != images.shape[down + 1]) {
    throw Refusal(
        formatted("its image is {} by {}, and another in the batch {} by {}\n  add a `resize` before the batcher, and "
                  "after any stage that changes the size",
                  picture.shape[1], picture.shape[0], images.shape[down + 1], images.shape[down]));
  }
  if (images.dtype.bits == 8 && picture.normalization != Normalization{}) {
    throw Refusal("its image is normalised, which uint8 cannot hold\n  remove `normalize`, or batch it as floats");
  }
  if (images.staged.empty()) {
    return render(picture.defer(), picture.normalization, {images.dtype, images.channels_last},
                  images.tensor().row(slot).data);
  }
  images.staged[std::size_t(slot)].emplace(picture.defer(), picture.normalization, batch.route, *batch.pool);
}

void close_holes(Record& batch, std::span<flowrun_sample* const> samples) {
  for (StoredField& images : batch.fields()) {
    if (!std::exchange(images.has_slots, false)) continue;
    if (images.shape[0] != std::ssize(samples)) {
      throw Error(formatted("\"{}\" has {} slots for {} samples", images.name, images.shape[0], samples.size()));
    }
    std::int64_t row = 0;
    for (std::int64_t slot = 0; slot < images.shape[0]; ++slot) {
      if (samples[std::size_t(slot)] == nullptr) continue;
      if (!images.staged.empty()) {
        if (!images.staged[std::size_t(slot)]) throw Error(formatted("slot {} has got no image", slot));
        std::swap(images.staged[std::size_t(row)], images.staged[std::size_t(slot)]);
      } else if (row != slot) {
        std::ranges::copy(images.tensor().row(slot).bytes(), images.tensor().row(row).bytes().begin());
      }
      ++row;
    }
    images.shape[0] = row;
    if (!images.staged.empty()) images.staged.resize(std::size_t(row));
  }
}

}  // namespace flowrun::runtime
