#include "plugins/train/clipping.hpp"

#include <limits>

namespace flowrun::train {
namespace {

// Whose own norm is that of `flat`. Short stretches are exact enough in float32, as is a GPU's tree of sums, and
// LibTorch would copy the gradients to add them in double.
at::Tensor partial_norms(const at::Tensor& flat) {
  if (!flat.is_cpu()) return flat.norm().reshape(1);
  constexpr std::int64_t stretch = 1024;
  const std::int64_t whole = flat.numel() / stretch;
  return at::cat({at::linalg_vector_norm(flat.narrow(0, 0, whole * stretch).view({whole, stretch}), 2, 1),
                  flat.slice(0, whole * stretch)});
}

}  // namespace

at::Tensor average_and_clip(const std::vector<at::Tensor>& gradients, const at::Tensor& count,
                            const Settings& settings) {
  std::vector<at::Tensor> norms(gradients.size());
  std::ranges::transform(gradients, norms.begin(), partial_norms);
  at::Tensor norm = at::cat(norms).to(at::kDouble).norm() / count;
  const at::Tensor faulty = norm.isfinite().logical_not_();
  at::Tensor factor = count.reciprocal();
  if (settings.clip_norm) factor *= (*settings.clip_norm / norm).clamp_max_(1).masked_fill_(faulty, 1);
  for (const at::Tensor& flat : gradients) {
    flat.mul_(factor);
    if (!settings.clip_value) continue;
    const at::Tensor bound =
        at::full({}, *settings.clip_value, flat.options()).masked_fill_(faulty, std::numeric_limits<float>::infinity());
    flat.clamp_(-bound, bound);
  }
  return norm;
}

}  // namespace flowrun::train
