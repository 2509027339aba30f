// Each box takes the best prior that those before it have left, which on a GPU would be kernels for one box after
// another. But matching needs no output of the network, so the CPU does it while the device is at the forward pass.
// The device makes the choice of hard_negatives for the whole batch at once. No shape depends on a value there, so it
// is never waited for.
#include <limits>

#include "plugins/models/ssd/multibox_loss.hpp"

namespace flowrun::models {

Loss batched_multibox_loss(const at::Tensor& offsets, const at::Tensor& logits, std::span<const Box> priors,
                           const at::Tensor& boxes, const at::Tensor& labels) {
  const MatchedPriors found = match_batch(priors, boxes, labels);
  const at::Device device = logits.device();
  const at::Tensor rows = send_to(found.rows, device);
  const at::Tensor classes = at::zeros({logits.size(0), logits.size(1)}, rows.options());
  classes.view(-1).index_copy_(0, rows, send_to(found.classes, device));
  const at::Tensor matched = classes > 0;
  const at::Tensor losses = at::log_softmax(logits, 2).gather(2, classes.unsqueeze(2)).squeeze(2).neg();

  // As the hardest of all, a NaN reaches the loss, where it is noticed.
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const at::Tensor hardness = losses.detach().nan_to_num(infinity, infinity).masked_fill_(matched, -infinity);
  const at::Tensor order = hardness.argsort(/*stable=*/true, 1, /*descending=*/true);
  const at::Tensor hard = at::arange(logits.size(1), rows.options()) < 3 * matched.sum(1, true);
  const at::Tensor chosen = at::zeros_like(hard).scatter_(1, order, hard).logical_or_(matched);

  const at::Tensor box_loss = at::smooth_l1_loss(offsets.flatten(0, 1).index_select(0, rows),
                                                 send_to(found.offsets, device), at::Reduction::Sum);
  return multibox_sum(losses.masked_fill(chosen.logical_not(), 0).sum(), box_loss, logits.detach().argmax(2) == classes,
                      matched, chosen ^ matched);
}

}  // namespace flowrun::models
