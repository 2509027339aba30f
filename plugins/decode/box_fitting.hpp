// Turns a decoded image upright, and makes its sample's boxes, masks and keypoints fit it.
#pragma once

#include <flowrun/sample.hpp>
#include <flowrun/setup.hpp>

#include "plugins/decode/image_header.hpp"

namespace flowrun::decode {

// From the image as it is stored to the image upright.
Affine upright_map(const ImageHeader& header);

// The field "image" must be as it is stored. The sample's attributes `boxes_on` and `stated_size` say
// what its boxes were drawn on. With `rescales`, they are scaled from that size, and the sample is unreadable if they
// cannot be.
void fit_boxes_and_turn(Sample& sample, const ImageHeader& header, bool rescales, const Node& node);

}  // namespace flowrun::decode
