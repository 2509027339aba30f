// How keypoints follow a warp.
#pragma once

#include <flowrun/geometry.hpp>
#include <flowrun/tensor.hpp>
#include <flowrun/value.hpp>

namespace flowrun::runtime {

// The attribute of a sample that lists, for each keypoint, the one that a mirror turns it into.
inline constexpr const char* keypoint_mirror = "keypoint_mirror";

// `size` is the new image's, and `attributes` are the sample's.
void warp_keypoints(const Tensor& keypoints, const Affine& map, Size size, const Value& attributes);

}  // namespace flowrun::runtime
