#include "runtime/sample/paste.hpp"

#include <algorithm>
#include <cmath>

#include "formats/formatted.hpp"
#include "runtime/sample/edits.hpp"

namespace flowrun::runtime {
namespace {

bool takes_part(const StoredField& field) {
  return field.has_pixels() || has_row_per_box(field) || field.meaning == Meaning::points;
}

StoredField& counterpart(Record& other, const StoredField& own) {
  StoredField* field = other.find(own.name);
  const bool has_rows = !own.has_pixels();
  if (field != nullptr && field->meaning == own.meaning && field->dtype == own.dtype &&
      field->shape.rank() == own.shape.rank() &&
      (!has_rows || std::equal(own.shape.begin() + 1, own.shape.end(), field->shape.begin() + 1))) {
    return *field;
  }
  throw Refusal(formatted("its \"{}\" is {} {}, and \"{}\" has none like that to add\n  drop that field with `select`",
                          own.name, own.dtype.name(), own.shape.text(), other.key));
}

void append_rows(StoredField& own, const StoredField& more) {
  const Buffer before = own.buffer;
  const std::span<const std::byte> first = own.tensor().bytes();
  own.shape[0] += more.shape[0];
  own.buffer = allocate_buffer(own.tensor().bytes().size());
  std::ranges::copy(more.tensor().bytes(), std::ranges::copy(first, own.buffer.get()).out);
}

void paste_planes(StoredField& own, StoredField& more, int x, int y) {
  if (own.is_raster() && own.shape[0] != more.shape[0]) {
    throw Refusal(formatted("its \"{}\" has {} channels, and the other sample's {}\n  give all the same channels",
                            own.name, own.shape[0], more.shape[0]));
  }
  own.unwarped.reset();
  if (!more.defer_planes().is_plain()) more.render();
  own.defer_planes().paste(more.defer_planes(), x, y, own.is_mask_stack());
  if (own.is_mask_stack()) own.shape[0] += more.shape[0];
}

// Puts the boxes, points and keypoints where the other sample's image will lie, and clips the boxes to this one's.
void move_objects(Record& other, int x, int y, Size size) {
  flowrun_warp shift{sizeof(flowrun_warp), {1, 0, double(x), 0, 1, double(y)}, size.width, size.height};
  for (const StoredField& field : other.fields()) {
    shift.only = field.name.c_str();
    if (is_placed(field.meaning) && !field.has_pixels()) warp(other, shift);
  }
}

}  // namespace

void paste(Record& sample, Record other, const flowrun_paste& request) {
  if (std::isnan(request.opacity) || request.opacity < 0 || request.opacity > 1) {
    throw Error("the opacity of a paste must be from 0 to 1");
  }
  const auto paste_image = [&](StoredField& own) {
    own.defer().paste(counterpart(other, own).defer(), request.x, request.y, request.opacity);
  };
  if (request.only != nullptr) {
    if (!sample.at(request.only).is_picture()) throw Error(formatted("\"{}\" is no image", request.only));
    return paste_image(sample.at(request.only));
  }
  if (request.opacity < 1 && std::ranges::any_of(sample.fields(), &StoredField::is_raster)) {
    throw Refusal("it blends two samples, which rasters do not allow\n  remove this stage");
  }
  image_size(other);
  check_rows(other);
  move_objects(other, request.x, request.y, image_size(sample));
  for (StoredField& own : sample.fields()) {
    if (!takes_part(own)) continue;
    if (own.is_picture()) {
      paste_image(own);
    } else if (own.has_pixels()) {
      paste_planes(own, counterpart(other, own), request.x, request.y);
    } else {
      append_rows(own, counterpart(other, own));
    }
  }
}

}  // namespace flowrun::runtime
