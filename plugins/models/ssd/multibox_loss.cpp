#include "plugins/models/ssd/multibox_loss.hpp"

#include <ATen/Parallel.h>

#include "plugins/models/ssd/priors.hpp"

namespace flowrun::models {

MatchedPriors match_batch(std::span<const Box> priors, const at::Tensor& boxes, const at::Tensor& labels) {
  const auto slots = std::size_t(labels.size(1));
  const auto* all_labels = labels.const_data_ptr<std::int64_t>();
  const auto* all_boxes = static_cast<const Box*>(boxes.const_data_ptr());
  std::vector<std::vector<std::int32_t>> by_image(std::size_t(labels.size(0)));
  at::parallel_for(0, std::ssize(by_image), 1, [&](std::int64_t first, std::int64_t last) {
    for (auto image = std::size_t(first); image < std::size_t(last); ++image) {
      const std::int64_t* own = all_labels + image * slots;
      const auto objects = std::size_t(std::find(own, own + slots, -1) - own);
      by_image[image] = match_priors(priors, {all_boxes + image * slots, objects});
    }
  });

  std::vector<std::int64_t> rows;
  std::vector<std::int64_t> classes;
  std::vector<float> offsets;
  for (std::size_t image = 0; image < by_image.size(); ++image) {
    for (std::size_t prior = 0; prior < priors.size(); ++prior) {
      if (by_image[image][prior] < 0) continue;
      const std::size_t slot = image * slots + std::size_t(by_image[image][prior]);
      rows.push_back(std::int64_t(image * priors.size() + prior));
      classes.push_back(all_labels[slot] + 1);
      std::ranges::copy(encode(all_boxes[slot], priors[prior]), std::back_inserter(offsets));
    }
  }
  return {std::move(by_image), at::tensor(rows, at::kLong), at::tensor(classes, at::kLong),
          at::tensor(offsets, at::kFloat).view({std::ssize(rows), 4})};
}

Loss multibox_loss(const at::Tensor& offsets, const at::Tensor& logits, std::span<const Box> priors,
                   const at::Tensor& boxes, const at::Tensor& labels) {
  const MatchedPriors matched = match_batch(priors, boxes, labels);
  // With the few classes on a middle axis, the kernel vectorises over the priors.
  const at::Tensor background_loss =
      at::log_softmax(logits.detach().transpose(1, 2).contiguous(), 1).select(1, 0).neg().contiguous();
  std::vector<std::vector<std::int32_t>> hardest(matched.by_image.size());
  at::parallel_for(0, std::ssize(hardest), 1, [&](std::int64_t first, std::int64_t last) {
    for (auto image = std::size_t(first); image < std::size_t(last); ++image) {
      const float* losses = background_loss.const_data_ptr<float>() + image * priors.size();
      hardest[image] = hard_negatives({losses, priors.size()}, matched.by_image[image]);
    }
  });
  std::vector<std::int64_t> negatives;
  for (std::size_t image = 0; image < hardest.size(); ++image) {
    for (const std::int32_t prior : hardest[image]) negatives.push_back(std::int64_t(image * priors.size()) + prior);
  }

  const at::Tensor box_loss =
      at::smooth_l1_loss(offsets.flatten(0, 1).index_select(0, matched.rows), matched.offsets, at::Reduction::Sum);
  const at::Tensor chosen =
      logits.flatten(0, 1).index_select(0, at::cat({matched.rows, at::tensor(negatives, at::kLong)}));
  const at::Tensor classes = at::constant_pad_nd(matched.classes, {0, std::ssize(negatives)});
  return multibox_sum(at::cross_entropy_loss(chosen, classes, {}, at::Reduction::Sum), box_loss,
                      chosen.detach().argmax(1) == classes, classes > 0, classes == 0);
}

}  // namespace flowrun::models
