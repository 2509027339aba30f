// What a detector's recipe has to know of the boxes, from some hundred samples. No pixel is decoded.
#pragma once

#include "runtime/setup/data_path.hpp"

namespace flowrun::runtime {

// A side is that of a square of the same area.
struct BoxSurvey {
  double boxes_per_image = 0;
  double small_box = 1;   // the side that 19 boxes in 20 reach, as a share of their image's
  double image_side = 0;  // the median, in pixels
};

// The path's second node is its decoder.
BoxSurvey survey_boxes(DataPath path, const Budget& budget);

}  // namespace flowrun::runtime
