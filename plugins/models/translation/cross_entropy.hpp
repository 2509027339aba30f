// The output layer and its loss in one, a chunk of tokens at a time. Each chunk's gradients are made while its logits
// are at hand, so those of a whole batch never exist.
#pragma once

#include <ATen/ATen.h>

namespace flowrun::models {

struct OutputLayer {
  at::Tensor weight;  // a row per word
  at::Tensor bias;
  std::int64_t chunk;  // tokens at once
};

// Over all tokens.
struct CrossEntropy {
  at::Tensor loss;     // with the smoothing; it alone has a gradient
  at::Tensor plain;    // without
  at::Tensor correct;  // tokens whose target has the highest logit
};

// `features` has a row per token. The share `smoothing` of each target is spread over all words, as in PyTorch.
CrossEntropy cross_entropy(const at::Tensor& features, const OutputLayer& layer, const at::Tensor& targets,
                           double smoothing);

// Each token's `own` logit against those of `negatives`, whose first row is a placeholder. `hits` has the row in which
// a token's target is among them, or 0.
CrossEntropy sampled_cross_entropy(const at::Tensor& features, const OutputLayer& negatives, const at::Tensor& own,
                                   const at::Tensor& hits);

}  // namespace flowrun::models
