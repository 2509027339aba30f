// `decode` and `detect` as ONNX operators.
#pragma once

#include "formats/onnx.hpp"
#include "plugins/models/ssd/detect.hpp"

namespace flowrun::models {

// `detect` works on plain memory, so SSD announces it to LibTorch's observers as an operation of this name. Its
// arguments are the offsets, the scores, the priors [P, 4], the width, the height, and the members of DetectSettings.
inline constexpr const char* detect_operation = "flowrun::detect";

// `offsets` are [B, P, 4] and `scores` [B, P, 1 + classes]. The result is [B, keep, 6], with rows of `Detected`.
std::string add_detect(OnnxGraph& graph, std::span<const Box> priors, const std::string& offsets,
                       const std::string& scores, std::int64_t classes, Size image, const DetectSettings& settings);

}  // namespace flowrun::models
