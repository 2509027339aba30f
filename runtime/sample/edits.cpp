#include "runtime/sample/edits.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <utility>
#include <vector>

#include "formats/formatted.hpp"
#include "runtime/image/intermediate.hpp"
#include "runtime/sample/keypoints.hpp"

namespace flowrun::runtime {
namespace {

constexpr int longest_side = 1 << 20;

// Padding may cover what a crop has removed. The model does not see those pixels, so they must not be scored.
void ignore_cropped_pixels(StoredField& class_map) {
  if (!class_map.unwarped || class_map.original_size == Size{}) return;
  class_map.unwarped->warp(class_map.to_original.inverse(), class_map.size(), Filter::nearest);
  class_map.unwarped->warp(class_map.to_original, class_map.original_size, Filter::nearest);
}

void warp_pixels(StoredField& field, const Affine& map, Size size, const Color& fill, Filter filter) {
  if (field.is_picture()) {
    field.defer().warp(map, size, fill, filter);
  } else {
    if (!field.is_raster()) filter = Filter::nearest;
    if (!field.is_raster() && field.original_size == Size{}) field.unwarped = field.defer_planes();
    if (field.is_class_map() && pads(map, field.size(), size)) ignore_cropped_pixels(field);
    if (!field.defer_planes().can_warp(map, size, filter)) field.render();
    field.defer_planes().warp(map, size, filter);
  }
  if (field.original_size == Size{}) field.original_size = field.size();
  field.to_original = map.inverse().then(field.to_original);
  field.shape[field.height_axis()] = size.height;
  field.shape[field.height_axis() + 1] = size.width;
}

void warp_points(std::span<float> values, const Affine& map) {
  for (std::size_t i = 0; i < values.size(); i += 2) {
    const Point moved = map({values[i], values[i + 1]});
    values[i] = float(moved.x);
    values[i + 1] = float(moved.y);
  }
}

// Returns whether each box still has an area.
std::vector<std::uint8_t> warp_boxes(const Tensor& tensor, const Affine& map, Size size) {
  std::vector<std::uint8_t> visible;
  visible.reserve(std::size_t(tensor.shape[0]));
  for (Box& box : std::span(static_cast<Box*>(tensor.data), std::size_t(tensor.shape[0]))) {
    const Region moved = Region{box.x0, box.y0, box.x1, box.y1}.mapped(map).within(Region::of(size));
    box = {float(moved.x0), float(moved.y0), float(moved.x1), float(moved.y1)};
    visible.push_back(box.area() > 0 && !moved.empty() ? 1 : 0);
  }
  return visible;
}

void require_rows(const StoredField& field, std::size_t boxes) {
  if (std::cmp_equal(field.shape[0], boxes)) return;
  if (field.is_mask_stack()) {
    throw Refusal(
        formatted("the field \"{}\" has {} masks for {} boxes\n  give it one for each box, or make it one "
                  "[H, W] mask of class numbers",
                  field.name, field.shape[0], boxes));
  }
  throw Error(formatted("the field \"{}\" has {} rows for {} boxes; Sample::keep_boxes removes them together",
                        field.name, field.shape[0], boxes));
}

template <class Edit>
void edit_images(Record& sample, const Edit& edit) {
  if (std::ranges::none_of(sample.fields(), &StoredField::is_picture)) {
    if (std::ranges::none_of(sample.fields(), &StoredField::is_raster)) throw Error("the sample has no image");
    throw Refusal(
        "it changes the colours of an 8-bit image, and the sample has a raster\n  keep to stages that only move the "
        "pixels");
  }
  for (StoredField& field : sample.fields()) {
    if (field.is_picture()) edit(field);
  }
}

Filter filter_of(const flowrun_warp& request) {
  if (request.size <= offsetof(flowrun_warp, filter)) return Filter::bilinear;
  if (request.filter < 0 || request.filter > FLOWRUN_FILTER_NEAREST) throw Error("a warp needs a known filter");
  return Filter(request.filter);
}

}  // namespace

bool has_row_per_box(const StoredField& field) {
  return field.meaning == Meaning::boxes || field.meaning == Meaning::attribute ||
         field.meaning == Meaning::keypoints || field.is_mask_stack() ||
         (field.meaning == Meaning::labels && field.shape.rank() > 0);
}

Size image_size(const Record& sample) {
  const StoredField* first = nullptr;
  for (const StoredField& field : sample.fields()) {
    if (field.meaning == Meaning::mask && !field.has_pixels()) {
      throw Refusal(formatted("the mask \"{}\" is {}, so it cannot move with the image\n  make it [H, W] or [N, H, W]",
                              field.name, field.shape.text()));
    }
    if (!field.has_pixels()) continue;
    if (first == nullptr) first = &field;
    if (field.size() != first->size()) {
      throw Refusal(formatted("\"{}\" is {} and \"{}\" is {}, so they cannot move together\n  give them one size first",
                              first->name, first->shape.text(), field.name, field.shape.text()));
    }
  }
  if (first == nullptr) throw Error("the sample has no image");
  return first->size();
}

void warp(Record& sample, const flowrun_warp& request) {
  const Affine map{request.map[0], request.map[1], request.map[2], request.map[3], request.map[4], request.map[5]};
  const Size size{request.width, request.height};
  if (!std::isnormal(map.determinant()) || !std::isfinite(map.dx + map.dy)) {
    throw Error("the map of a warp has no inverse");
  }
  if (std::min(size.width, size.height) < 1 || std::max(size.width, size.height) > longest_side) {
    throw Error(formatted("an image cannot be {} by {} pixels", size.width, size.height));
  }
  const StoredField* only = request.only != nullptr ? &sample.at(request.only) : nullptr;
  if (only == nullptr) image_size(sample);
  Color fill = sample.default_fill;
  if (request.fill != nullptr) std::copy_n(request.fill, 3, fill.rgb.begin());

  std::vector<std::uint8_t> visible;
  int box_fields = 0;
  for (StoredField& field : sample.fields()) {
    if (only != nullptr && &field != only) continue;
    if (field.has_pixels()) warp_pixels(field, map, size, fill, filter_of(request));
    if (field.is_raster()) field.defer_planes().pad_with(sample.raster_fill);
    if (field.meaning == Meaning::points) warp_points(sample.open(field.name, true).tensor().values<float>(), map);
    if (field.meaning == Meaning::keypoints) {
      warp_keypoints(sample.open(field.name, true).tensor(), map, size, sample.attributes);
    }
    if (field.meaning == Meaning::boxes) {
      visible = warp_boxes(sample.open(field.name, true).tensor(), map, size);
      ++box_fields;
    }
  }
  if (box_fields > 1) throw Error("the sample has several fields of boxes, so it is unclear whose labels are whose");
  if (std::ranges::count(visible, 0) > 0) keep_boxes(sample, visible);
}

void recolor(Record& sample, const ColorOp& op) {
  if (op.kind < FLOWRUN_COLOR_MATRIX || op.kind > FLOWRUN_COLOR_SHARPEN ||
      !std::ranges::all_of(op.values, [](float value) { return std::isfinite(value); })) {
    throw Error("a colour operation needs a known kind and finite values");
  }
  if (op.kind == FLOWRUN_COLOR_VALUE && op.values[0] < 0) throw Error("the V of HSV cannot get a negative factor");
  edit_images(sample, [&](StoredField& image) { image.defer().recolor(op); });
}

void map_levels(Record& sample, const LevelTable& table) {
  edit_images(sample, [&](StoredField& image) { image.defer().map_levels(table); });
}

void cover(Record& sample, const flowrun_rect& area, const Color& color) {
  if (!std::ranges::all_of(color.rgb, [](float level) { return level >= 0 && level <= 255; })) {
    throw Error("a colour needs levels from 0 to 255");
  }
  edit_images(sample, [&](StoredField& image) { image.defer().cover(area, color); });
}

void normalize(Record& sample, const Normalization& normalization) {
  edit_images(sample, [&](StoredField& image) { image.normalization = normalization; });
}

bool keep_decoded(Record& sample, std::string_view name, const std::function<bool(std::size_t)>& grant) {
  StoredField& field = sample.at(name);
  if (!field.is_picture()) throw Error(formatted("\"{}\" is no image", name));
  const auto source = [&]() -> const Layer& { return field.defer().layers()[0]; };
  if (field.defer().layers().size() != 1 || !source().source ||
      dynamic_cast<const Intermediate*>(source().source.get()) != nullptr) {
    field.render();
  }
  const bool is_kept = grant(source().source->held_bytes());
  if (dynamic_cast<const PluginSource*>(source().source.get()) != nullptr) {
    const auto deny = [](std::size_t /*bytes*/) { return false; };
    field.defer().replace_source(kept_source(source().source, source().source_size, is_kept ? grant : deny));
  }
  return is_kept;
}

void keep_boxes(Record& sample, std::span<const std::uint8_t> flags) {
  for (StoredField& field : sample.fields()) {
    if (!has_row_per_box(field)) continue;
    require_rows(field, flags.size());
    if (field.is_mask_stack()) {
      field.defer_planes().keep(flags);
      if (field.unwarped) field.unwarped->keep(flags);
      field.shape[0] = std::ssize(flags) - std::ranges::count(flags, 0);
      continue;
    }
    std::byte* rows = sample.open(field.name, true).buffer.get();
    const std::size_t bytes = field.shape.elements(1) * field.dtype.bytes();
    std::size_t kept = 0;
    for (std::size_t i = 0; i < flags.size(); ++i) {
      if (flags[i] != 0) std::memmove(rows + bytes * kept++, rows + bytes * i, bytes);
    }
    field.shape[0] = std::int64_t(kept);
  }
}

void check_rows(const Record& sample) {
  const auto boxes = std::ranges::find(sample.fields(), Meaning::boxes, &StoredField::meaning);
  if (boxes == sample.fields().end()) return;
  for (const StoredField& field : sample.fields()) {
    if (field.meaning != Meaning::boxes && has_row_per_box(field)) require_rows(field, std::size_t(boxes->shape[0]));
  }
}

void render(Record& sample, std::string_view name, const Tensor& target) {
  StoredField& field = sample.at(name);
  if (!field.is_picture() || target.shape != Shape{3, field.shape[0], field.shape[1]}) {
    throw Error(formatted("cannot render \"{}\", {}, into {}", name, field.shape.text(), target.shape.text()));
  }
  render(field.defer(), field.normalization, {}, target.values<float>().data());
}

}  // namespace flowrun::runtime
