// What a model gives with each row of its `detections`.
#pragma once

#include "plugins/tasks/instances/pasted_mask.hpp"
#include "plugins/tasks/outputs.hpp"

namespace flowrun::tasks {

// `last_axes` has 0 for a side that may have any length.
inline Tensor detection_output(const Sample& batch, const std::string& name, std::array<std::int64_t, 2> last_axes,
                               const std::string& wanted) {
  Field field = batch.read(name);
  const auto fits = [](std::int64_t side, std::int64_t given) { return side > 0 && (given == 0 || side == given); };
  if (field.dtype != DType::of<float>() || field.shape.rank() != 4 ||
      field.shape[1] != batch.read("detections").shape[1] || !fits(field.shape[2], last_axes[0]) ||
      !fits(field.shape[3], last_axes[1])) {
    throw Refusal(formatted("\"{}\" is {} {}, and should be float32 [samples, K, {}]\n  give a row for each detection",
                            name, field.dtype.name(), field.shape.text(), wanted));
  }
  return field;
}

// On a picture to which `map` leads from the model's input.
inline PastedMask detected_mask(const Sample& batch, std::int64_t image, std::int64_t row, const Affine& map,
                                Size picture) {
  const Tensor cells = detection_output(batch, "detection_masks", {0, 0}, "h, w").row(image).row(row);
  const auto at = batch.read("detections").row(image).row(row).values<const float>();
  return PastedMask::of(cells, {at[0], at[1], at[2], at[3]}, map, picture);
}

struct ScoredPoint {
  Point place;
  float score = 0;
};

inline std::vector<ScoredPoint> detected_keypoints(const Sample& batch, std::int64_t image, std::int64_t row,
                                                   const Affine& map, std::size_t count) {
  const Tensor all =
      detection_output(batch, "detection_keypoints", {std::int64_t(count), 3}, formatted("{}, 3", count));
  const auto values = all.row(image).row(row).values<const float>();
  std::vector<ScoredPoint> points;
  for (std::size_t i = 0; i < values.size(); i += 3) points.push_back({map({values[i], values[i + 1]}), values[i + 2]});
  return points;
}

}  // namespace flowrun::tasks
