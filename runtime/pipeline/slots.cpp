// The part of Work that puts samples into their slice's batch, finishes that, and has stages change it.
#include <algorithm>
#include <flowrun/contracts/batch.hpp>

#include "formats/formatted.hpp"
#include "runtime/base/status.hpp"
#include "runtime/pipeline/batch_call.hpp"
#include "runtime/pipeline/work.hpp"
#include "runtime/sample/batch_images.hpp"
#include "runtime/sample/edits.hpp"
#include "runtime/sample/original_masks.hpp"

namespace flowrun::runtime {
namespace {

// Of several images, the boxes belong to the first.
bool holds_the_scene(const StoredField& field) { return field.is_picture() || field.is_raster(); }

Value map_to_original(const Record& sample) {
  const auto image = std::ranges::find_if(sample.fields(), holds_the_scene);
  const Affine map = image != sample.fields().end() ? image->to_original : Affine{};
  return Value::list({map.xx, map.xy, map.dx, map.yx, map.yy, map.dy});
}

Value unpadded_size(const Record& sample) {
  const auto image = std::ranges::find_if(sample.fields(), holds_the_scene);
  if (image == sample.fields().end()) return Value::list({0, 0});
  const Size original = image->original_size;
  const auto is_outside = [&](Point corner) {
    const Point point = image->to_original(corner);
    return std::min(point.x, point.y) < -0.5 || point.x > original.width + 0.5 || point.y > original.height + 0.5;
  };
  const bool is_padded = is_outside({0, 0}) || is_outside({double(image->size().width), double(image->size().height)});
  return is_padded ? Value::list({original.width, original.height}) : Value::list({0, 0});
}

// A skipped sample makes its own group smaller, so that the others keep their members on any number of replicas.
std::vector<std::int64_t> group_rows(const Slice& slice) {
  std::vector<std::int64_t> rows;
  auto slot = slice.planned.begin();
  for (const Stretch& part : slice.parts) {
    for (std::int64_t place = part.begin; place < part.end; ++place, ++slot) {
      if ((place - part.begin) % slice.group == 0) rows.push_back(0);
      rows.back() += slot->arrived ? 1 : 0;
    }
  }
  std::erase(rows, 0);
  return rows;
}

}  // namespace

void Work::place(const PathNode& at, Slice& slice, Item& item) {
  Record& sample = item.sample.value();
  const auto& ability = *static_cast<const flowrun_batcher*>(nodes_.back().ability);
  if (at.joins) at.stage->check(guard([&] { check_rows(sample); }));
  show(at, item);
  // A stage that replaces an image after `normalize` must not undo what the stream promises.
  for (const auto& [name, normalization] : normalizations_) {
    StoredField* image = sample.find(name);
    if (image != nullptr && image->normalization == Normalization{}) image->normalization = normalization;
  }
  if (maps_back_) sample.attributes.entry("to_original") = map_to_original(sample);
  if (maps_back_) sample.attributes.entry("unpadded_size") = unpadded_size(sample);
  if (maps_back_) add_original_masks(sample);
  if (!slice.begun) {
    const std::scoped_lock lock(slice.beginning);
    if (!slice.begun) {
      slice.placed.resize(slice.planned.size());
      at.stage->check(ability.begin(at.stage->instance(), &slice.batch, std::ssize(slice.placed), &sample));
      slice.begun = true;
    }
  }
  if (survives(ability.place(at.stage->instance(), &slice.batch, std::int64_t(item.slot), &sample), at, item)) {
    slice.placed[item.slot] = std::move(item.sample);
  }
}

void Work::finish(Slice& slice) const {
  const PathNode& at = path_.nodes[path_.batcher_place()];
  const BusyTimer timer(&at.stage->load);
  std::vector<flowrun_sample*> samples;
  Value keys = Value::list();
  Value maps = Value::list();
  Value sizes = Value::list();
  std::vector<std::int64_t> rows;  // by part
  slice.placed.resize(slice.planned.size());
  for (const Stretch& part : slice.parts) {
    rows.push_back(0);
    for (std::int64_t place = part.begin; place < part.end; ++place) {
      std::optional<Record>& sample = slice.placed[samples.size()];
      slice.planned[samples.size()].arrived = sample.has_value();
      samples.push_back(sample ? &*sample : nullptr);
      if (!sample) continue;
      ++rows.back();
      keys.append(sample->key);
      if (maps_back_) maps.append(sample->attributes["to_original"]);
      if (maps_back_) sizes.append(sample->attributes["unpadded_size"]);
    }
  }
  if (keys.size() == 0) {
    slice.batch = Record();
  } else {
    const auto& ability = *static_cast<const flowrun_batcher*>(nodes_.back().ability);
    at.stage->check(guard([&] { close_holes(slice.batch, samples); }));
    at.stage->check(ability.finish(at.stage->instance(), &slice.batch, samples.data(), std::ssize(samples)));
  }
  slice.batch.attributes.entry(&contract::Batch::keys) = std::move(keys);
  if (maps_back_) slice.batch.attributes.entry(&contract::Batch::to_original) = std::move(maps);
  if (maps_back_) slice.batch.attributes.entry(&contract::Batch::unpadded_sizes) = std::move(sizes);
  if (slice.group > 1) slice.batch.attributes.entry(&contract::Batch::groups) = Value::list(group_rows(slice));
  if (rows.size() > 1) slice.batch.attributes.entry(&contract::Batch::parts) = Value::list(rows);
  slice.placed.clear();
}

void Work::transform_batch(std::size_t node, Slice& slice) const {
  const PathNode& at = path_.nodes[node];
  Record& batch = slice.batch;
  if (acts(at, slice)) {
    const BusyTimer timer(&at.stage->load);
    const auto [epoch, number] = slice.position;
    batch.default_fill = at.fill;
    batch.load = &at.stage->load;
    batch.batch_key = at.random.keyed(~std::uint64_t(epoch)).keyed(std::uint64_t(number)).key();
    const std::uint64_t key = at.random.keyed(std::uint64_t(epoch)).keyed(std::uint64_t(number)).key();
    at.stage->check(apply_to_batch(*at.stage, batch, key), formatted("batch {} of epoch {}", number, epoch));
    // Images that a stage has added have the layout that the stream gives them.
    const Value& described = path_.stream[&contract::Stream::fields];
    for (StoredField& field : batch.fields()) {
      field.channels_last = described[field.name][&contract::FieldDescription::channels_last].flag();
    }
  }
  LocalCounts::add(at.stage->load, 0, contract::sample_count(batch.attributes));
}

}  // namespace flowrun::runtime
