// What a field is. abi.h gives the type and shape that go with each meaning.
#pragma once

#include <flowrun/abi.h>

#include <array>
#include <cstddef>
#include <cstdint>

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
};

// As schemas and stream descriptions spell them.
inline constexpr std::array meaning_names = {"data",      "encoded", "image", "boxes",  "labels",
                                             "attribute", "points",  "mask",  "tokens", "text"};

inline const char* name_of(Meaning meaning) { return meaning_names.at(std::size_t(meaning)); }

// Whether samples may differ in the length of the first axis, so that a batch pads it.
inline bool is_ragged(Meaning meaning) {
  return meaning != Meaning::data && meaning != Meaning::image && meaning != Meaning::mask;
}

// The byte that padding is made of: -1 in labels and tokens, and 0 elsewhere.
inline std::byte padding_of(Meaning meaning) {
  return meaning == Meaning::labels || meaning == Meaning::tokens ? std::byte{0xFF} : std::byte{0};
}

}  // namespace flowrun
