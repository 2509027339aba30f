// Turns the staged images of a slice into the passes that a device paints, in the form of <flowrun/canvases.h>.
#pragma once

#include <flowrun/canvases.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "runtime/sample/staged_image.hpp"

namespace flowrun::runtime {

class Passes {
 public:
  using Piece = std::span<const std::byte>;

  // Where a device has decoded a layer's window.
  using DecodedWindows = std::map<const StagedLayer*, Pixels>;

  // The image must outlive this. `target` is on the device.
  void add(const StagedImage& image, BatchFormat format, void* target);

  // All that must be sent to the device, and the bytes that it needs there besides. Both hold after the last `add`.
  std::vector<Piece> pieces();
  std::size_t scratch_bytes() const { return scratch_bytes_; }

  // `place` is called once for each piece, when that is complete, and gives its address on the device.
  std::vector<flowrun_pass> build(std::uint8_t* scratch, const DecodedWindows& decoded,
                                  const std::function<std::byte*(Piece)>& place);

 private:
  struct Entry {
    const StagedCanvas* canvas;
    std::size_t first;  // the entry of its image's first canvas
    BatchFormat format;
    Normalization normalization;
    void* target;             // null for an intermediate
    std::size_t offset = 0;   // of an intermediate, in the scratch memory
    std::size_t counted = 0;  // its number among those with statistics
  };

  // Of a canvas whose levels are counted. Sending it clears the histogram.
  struct Statistics {
    std::array<std::uint32_t, FLOWRUN_TABLE_LENGTH> histogram{};
    LevelTable table;
  };

  std::vector<Entry> entries_;
  std::size_t scratch_bytes_ = 0;
  std::vector<Piece> windows_;
  std::vector<ColorOp> ops_;
  std::vector<LevelTable> tables_;
  std::vector<Statistics> statistics_;
  std::vector<flowrun_layer> layers_;
  std::vector<flowrun_canvas> canvases_;
};

}  // namespace flowrun::runtime
