// A sample's masks as its reader made them, for scores that do not depend on the model's size. In a chain that ends in
// an evaluator, the host adds them to each sample that has a class map, or a mask for each box.
#pragma once

#include <cstring>
#include <flowrun/sample.hpp>
#include <optional>
#include <span>
#include <vector>

namespace flowrun {

// The field holds a Header, and then the runs of one plane after another.
struct OriginalMasks {
  static constexpr const char* field = "original_masks";

  // Pixels of one value, which may go on into the next row. The value is a class, or 0 and 1 in the mask of a box.
  struct Run {
    std::int32_t value = 0;
    std::int32_t length = 0;
  };

  struct Header {
    Affine to_original;  // from the coordinates of the batch
    Size size;
    std::int64_t planes = 0;
  };

  Header header;
  std::vector<std::vector<Run>> planes;  // one for a class map, and otherwise one for each box

  static std::optional<OriginalMasks> of(const Sample& batch, std::int64_t row) {
    if (!batch.find(field)) return std::nullopt;
    std::span<const std::byte> bytes = batch.read(field).row(row).bytes();
    const auto take = [&]<class T>(T& value) {
      if (bytes.size() < sizeof value) throw Error("the field \"original_masks\" is cut short");
      std::memcpy(&value, bytes.data(), sizeof value);
      bytes = bytes.subspan(sizeof value);
    };
    OriginalMasks masks;
    take(masks.header);
    for (std::int64_t plane = 0; plane < masks.header.planes; ++plane) {
      std::vector<Run>& runs = masks.planes.emplace_back();
      for (std::int64_t left = std::int64_t(masks.header.size.width) * masks.header.size.height; left > 0;) {
        take(runs.emplace_back());
        left -= runs.back().length;
      }
    }
    return masks;
  }
};

}  // namespace flowrun
