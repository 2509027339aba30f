// What a stage that moves pixels says at set-up if it gets a raster.
#pragma once

#include <flowrun/stage.hpp>

namespace flowrun::augment {

inline bool is_raster(const Value& field) {
  return field[&contract::FieldDescription::meaning] == Value(name_of(Meaning::raster));
}

inline bool has_raster(const Setup& setup) {
  return std::ranges::any_of(setup.stream[&contract::Stream::fields].items(), is_raster);
}

inline void warn_of_fill(Setup& setup, bool is_set) {
  if (!is_set || !has_raster(setup) || setup.stream[&contract::Stream::fields].contains("image")) return;
  setup.warn(
      "`fill` is an RGB colour, and does not apply to a raster\n  remove it; the padding is the `channel_mean` of a "
      "`normalize`, or else 0");
}

// For a stage that also changes colours.
inline void refuse_raster(const Setup& setup) {
  if (!has_raster(setup) || setup.stream[&contract::Stream::fields].contains("image")) return;
  throw Refusal("it changes the colours of an 8-bit image, and gets a raster\n  `affine` moves a raster as it would");
}

// For a stage that moves each sample in another way.
inline void warn_of_targets(Setup& setup) {
  const Value& targets = setup.stream[&contract::Stream::fields]["targets"];
  if (targets.is_null() || targets[&contract::FieldDescription::invariant].flag()) return;
  if (!has_raster(setup)) {
    return setup.warn(
        "it moves the image, and `targets` stay as they are\n  remove it if a target is a position, a direction or a "
        "size");
  }
  setup.warn(
      "it moves the raster, and `targets` stay as they are\n  remove it if a target is a position, a direction or a "
      "size; if none is, the reader's invariant_targets = true says so");
}

}  // namespace flowrun::augment
