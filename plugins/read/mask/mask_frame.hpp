// Whether a mask was drawn before or after its photo was turned upright by its EXIF orientation.
#pragma once

#include "plugins/decode/box_frame.hpp"
#include "plugins/read/mask/inventory.hpp"

namespace flowrun::read {

// What the mask itself shows. Only a quarter turn of a photo that is not square changes its size.
inline decode::BoxFrame frame_shown(const MaskSample& sample) {
  if (sample.header.orientation == 1 || sample.is_turned) return decode::BoxFrame::upright;
  if (sample.header.size == sample.header.upright()) return decode::BoxFrame::unknown;
  return sample.size == sample.header.size ? decode::BoxFrame::stored : decode::BoxFrame::upright;
}

// What the turned photos among these agree on.
inline decode::BoxFrame usual_frame(std::span<const MaskSample> samples) {
  bool on_stored = false;
  bool on_upright = false;
  for (const MaskSample& sample : samples) {
    if (sample.is_turned || sample.header.size == sample.header.upright()) continue;
    on_stored = on_stored || sample.size == sample.header.size;
    on_upright = on_upright || sample.size == sample.header.upright();
  }
  if (on_stored == on_upright) return decode::BoxFrame::unknown;
  return on_stored ? decode::BoxFrame::stored : decode::BoxFrame::upright;
}

}  // namespace flowrun::read
