#pragma once

#include <flowrun/torch/model.hpp>
#include <span>
#include <vector>

namespace flowrun::models {

// SSD's loss: cross-entropy on the matched priors and the hard negatives, plus smooth L1 on the matched priors'
// offsets. Its count is the number of matched priors.
//
// `offsets` is [B, P, 4] and `logits` [B, P, 1 + classes], the background first. `boxes` and `labels` are a batch's.
Loss multibox_loss(const at::Tensor& offsets, const at::Tensor& logits, std::span<const Box> priors,
                   const at::Tensor& boxes, const at::Tensor& labels);

// Of both losses. Three in four of the priors that they classify are background, so one accuracy would say little.
inline std::vector<std::string> multibox_figures() {
  return {"class_loss", "box_loss", "matched_accuracy", "background_accuracy"};
}

// `right` says of some priors whether their best class is the true one; `matched` and `negative` choose among them.
inline Loss multibox_sum(const at::Tensor& class_loss, const at::Tensor& box_loss, const at::Tensor& right,
                         const at::Tensor& matched, const at::Tensor& negative) {
  const at::Tensor count = matched.sum();
  return {box_loss + class_loss,
          count,
          {{class_loss, count},
           {box_loss, count},
           {(right & matched).sum(), count},
           {(right & negative).sum(), negative.sum()}}};
}

// The same for outputs on a GPU, with `boxes` and `labels` still in main memory.
Loss batched_multibox_loss(const at::Tensor& offsets, const at::Tensor& logits, std::span<const Box> priors,
                           const at::Tensor& boxes, const at::Tensor& labels);

// The priors that a batch's boxes match. All is in main memory.
struct MatchedPriors {
  std::vector<std::vector<std::int32_t>> by_image;  // what match_priors gives
  at::Tensor rows;                                  // of the outputs, flattened to [B * P, ...]
  at::Tensor classes;                               // of those rows, from 1
  at::Tensor offsets;                               // likewise
};

MatchedPriors match_batch(std::span<const Box> priors, const at::Tensor& boxes, const at::Tensor& labels);

}  // namespace flowrun::models
