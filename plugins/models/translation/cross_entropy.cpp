#include "plugins/models/translation/cross_entropy.hpp"

#include <torch/csrc/autograd/custom_function.h>

#include "plugins/models/translation/products.hpp"

namespace flowrun::models {
namespace {

struct Chunking {
  std::int64_t chunk;
  double smoothing;
  bool with_gradients;
};

// With `own`, column 0 takes those logits and is every token's target, and `columns` are the hits.
struct ChunkedLoss : torch::autograd::Function<ChunkedLoss> {
  static torch::autograd::variable_list forward(torch::autograd::AutogradContext* context, const at::Tensor& features,
                                                const at::Tensor& weight, const at::Tensor& bias,
                                                const std::optional<at::Tensor>& own, const at::Tensor& columns,
                                                const Chunking& how) {
    const at::ScalarType type = product_type(weight);
    const at::Tensor words = weight.to(type);
    const at::Tensor forward_words = how.with_gradients ? for_many_products(words) : words;
    const at::Tensor sums = at::zeros({3}, bias.options().dtype(at::kDouble));
    torch::autograd::variable_list gradients(4);
    if (how.with_gradients) {
      gradients = {at::empty_like(features), at::zeros_like(weight), at::zeros_like(bias),
                   own ? at::empty_like(*own) : at::Tensor()};
    }
    for (std::int64_t first = 0; first < features.size(0); first += how.chunk) {
      const auto part = [&](const at::Tensor& all) { return all.slice(0, first, first + how.chunk); };
      const at::Tensor input = part(features).to(type);
      at::Tensor targets = part(columns).unsqueeze(1);
      at::Tensor scores = product(input, forward_words, bias).to(at::kFloat);
      if (own) {
        scores.scatter_(1, targets, -std::numeric_limits<float>::infinity()).select(1, 0).copy_(part(*own));
        targets = at::zeros_like(targets);
      }
      scores = scores.log_softmax(1);
      const at::Tensor found = scores.gather(1, targets);
      const at::Tensor plain = -found.sum();
      const at::Tensor loss =
          how.smoothing > 0 ? (1 - how.smoothing) * plain - how.smoothing * scores.mean(1).sum() : plain;
      sums.add_(at::stack({loss, plain, found.ge(scores.amax(1, true)).sum(at::kFloat)}));
      if (!how.with_gradients) continue;

      // From here on they are the logits' gradients.
      scores.exp_().scatter_(1, targets, found.exp() - (1 - how.smoothing));
      if (how.smoothing > 0) scores.sub_(how.smoothing / double(scores.size(1)));
      if (own) {
        part(gradients[3]).copy_(scores.select(1, 0));
        scores.select(1, 0).zero_();
      }
      gradients[2].add_(scores.sum(0));
      if (type == at::kHalf) {
        // Most probabilities are too small for float16. A product is summed in float32, and shrunk before it is
        // rounded.
        constexpr double gain = 0x1p14;
        scores = scores.mul_(gain).to(type);
        const at::Tensor zero = at::zeros({}, scores.options());
        part(gradients[0]).copy_(at::addmm(zero, scores, words, 0, 1 / gain));
        gradients[1].add_(at::addmm(zero, scores.t(), input, 0, 1 / gain));
        continue;
      }
      scores = scores.to(type);
      part(gradients[0]).copy_(product(scores, words.t()));
      type == at::kFloat ? gradients[1].addmm_(scores.t(), input) : gradients[1].add_(scores.t().mm(input));
    }
    context->save_for_backward(gradients);
    torch::autograd::variable_list results{sums[0].clone(), sums[1].clone(), sums[2].clone()};
    context->mark_non_differentiable({results[1], results[2]});
    return results;
  }

  // In place, since the weight's may be gigabytes.
  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& upstream) {
    torch::autograd::variable_list gradients = context->get_saved_variables();
    for (const at::Tensor& gradient : gradients) {
      if (gradient.defined()) gradient.mul_(upstream[0]);
    }
    gradients.resize(6);
    return gradients;
  }
};

}  // namespace

CrossEntropy cross_entropy(const at::Tensor& features, const OutputLayer& layer, const at::Tensor& targets,
                           double smoothing) {
  const auto sums = ChunkedLoss::apply(features, layer.weight, layer.bias, std::optional<at::Tensor>(), targets,
                                       Chunking{layer.chunk, smoothing, at::GradMode::is_enabled()});
  return {sums[0], sums[1], sums[2]};
}

CrossEntropy sampled_cross_entropy(const at::Tensor& features, const OutputLayer& negatives, const at::Tensor& own,
                                   const at::Tensor& hits) {
  const auto sums = ChunkedLoss::apply(features, negatives.weight, negatives.bias, std::optional(own), hits,
                                       Chunking{negatives.chunk, 0, at::GradMode::is_enabled()});
  return {sums[0], sums[1], sums[2]};
}

}  // namespace flowrun::models
