// What a field is. abi.h gives the type and shape that go with each meaning.
#pragma once

#include <flowrun/abi.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace flowrun {

enum class Meaning : std::uint8_t {
  data = FLOWRUN_MEANING_DATA,
  encoded = FLOWRUN_MEANING_ENCODED,
  image = FLOWRUN_MEANING_IMAGE,
  boxes = FLOWRUN_MEANING_BOXES,
  labels = FLOWRUN_MEANING_LABELS,
  attribute = FLOWRUN_MEANING_ATTRIBUTE,
  points = FLOWRUN_MEANING_POINTS,
  mask = FLOWRUN_MEANING_MASK,
  tokens = FLOWRUN_MEANING_TOKENS,
  text = FLOWRUN_MEANING_TEXT,
  keypoints = FLOWRUN_MEANING_KEYPOINTS,
  class_map = FLOWRUN_MEANING_CLASS_MAP,
  raster = FLOWRUN_MEANING_RASTER,
};

// As schemas and stream descriptions spell them.
inline constexpr std::array meaning_names = {"data",      "encoded",   "image", "boxes",  "labels",
                                             "attribute", "points",    "mask",  "tokens", "text",
                                             "keypoints", "class_map", "raster"};

inline const char* name_of(Meaning meaning) { return meaning_names.at(std::size_t(meaning)); }

// Whether samples may differ in the length of the first axis, so that a batch pads it.
inline bool is_ragged(Meaning meaning) {
  return meaning != Meaning::data && meaning != Meaning::image && meaning != Meaning::mask &&
         meaning != Meaning::class_map && meaning != Meaning::raster;
}

// Whether it says where things lie in an image, and must therefore move with that.
inline bool is_placed(Meaning meaning) {
  return meaning == Meaning::boxes || meaning == Meaning::points || meaning == Meaning::mask ||
         meaning == Meaning::keypoints || meaning == Meaning::class_map;
}

// None if no meaning is spelt so.
inline std::optional<Meaning> find_meaning(std::string_view name) {
  for (std::size_t i = 0; i < meaning_names.size(); ++i) {
    if (name == meaning_names.at(i)) return Meaning(i);
  }
  return std::nullopt;
}

// The byte that padding is made of: -1 in labels, tokens and class maps, and 0 elsewhere.
inline std::byte padding_of(Meaning meaning) {
  const bool is_index = meaning == Meaning::labels || meaning == Meaning::tokens || meaning == Meaning::class_map;
  return is_index ? std::byte{0xFF} : std::byte{0};
}

}  // namespace flowrun
