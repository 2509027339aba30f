#include "plugins/models/translation/translator.hpp"

#include <ATen/Parallel.h>

#include <ranges>

#include "formats/text.hpp"
#include "plugins/models/translation/negatives.hpp"
#include "plugins/models/translation/products.hpp"

namespace flowrun::models {
namespace {

// From a batch's field, which -1 pads.
Sentences sentences_of(const at::Tensor& padded, std::int64_t end) {
  const at::Tensor lengths = padded.ge(0).sum(1) + 1;
  const at::Tensor tokens = at::constant_pad_nd(padded, {0, 1}, -1).narrow(1, 0, lengths.max().item<std::int64_t>());
  return {tokens.masked_fill(tokens < 0, end), lengths};
}

template <class T>
std::vector<T> values_of(const at::Tensor& tensor) {
  const at::Tensor dense = tensor.cpu().contiguous();
  return {dense.const_data_ptr<T>(), dense.const_data_ptr<T>() + dense.numel()};
}

}  // namespace

Translator::Translator(TrainerServices& services, const TranslatorSettings& settings, double bound)
    : services_(&services), settings_(settings) {
  const auto table = [&](const char* name, std::int64_t rows) {
    return add_parameter(name, {rows, settings.width}, bound);
  };
  target_embedding_ = table("target_embedding.weight", settings.target.size);
  source_embedding_ =
      settings.tie == "all" ? target_embedding_ : table("source_embedding.weight", settings.source.size);
  output_weight_ = settings.tie == "none" ? table("output.weight", settings.target.size) : target_embedding_;
  output_bias_ = add_parameter("output.bias", {settings.target.size}, 0);
}

// LibTorch's generator gives only the key, since it would take ten seconds for a billion values.
at::Tensor Translator::add_parameter(const std::string& name, at::IntArrayRef shape, double bound, double centre) {
  const at::Tensor tensor = at::empty(shape);
  const auto key = std::uint64_t(at::randint(INT64_MAX, {}, at::kLong).item<std::int64_t>());
  at::parallel_for(
      0, tensor.numel(), 1 << 16, [=, values = tensor.data_ptr<float>()](std::int64_t begin, std::int64_t end) {
        for (std::int64_t i = begin; i < end; ++i) {
          values[i] =
              float(centre) + float(std::int32_t(flowrun_random(key, std::uint64_t(i)))) * float(bound * 0x1p-31);
        }
      });
  const std::vector<std::string> path = split(name, '.');
  torch::nn::Module* owner = this;
  for (const std::string& part : std::span(path).first(path.size() - 1)) {
    if (!owner->named_children().contains(part)) owner->register_module(part, std::make_shared<torch::nn::Module>());
    owner = owner->named_children()[part].get();
  }
  return owner->register_parameter(path.back(), tensor);
}

OutputLayer Translator::output_layer(const at::Tensor& weight, const at::Tensor& bias) const {
  const std::int64_t most_tokens = weight.is_cpu() ? 512 : 4096;
  const std::int64_t most_logits = weight.is_cpu() ? 1 << 24 : 1 << 28;
  return {weight, bias,
          settings_.chunk.value_or(std::clamp<std::int64_t>(most_logits / weight.size(0), 16, most_tokens))};
}

Loss Translator::loss(const Tensors& batch) {
  const Sentences source = sentences_of(batch.at("source"), settings_.source.end);
  const Sentences target = sentences_of(batch.at("target"), settings_.target.end);
  // The last place holds an end, which thus comes first.
  const at::Tensor inputs = services_->rows(target_embedding_, target.tokens.roll(1, 1));
  const at::Tensor all = features(source, services_->rows(source_embedding_, source.tokens), inputs);
  const at::Tensor places = target.mask().flatten().nonzero().flatten();
  const at::Tensor used = all.flatten(0, 1).index_select(0, on_device(places)).to(at::kFloat);
  const at::Tensor targets = target.tokens.flatten().index_select(0, places);
  const CrossEntropy sums = is_training() && settings_.negatives > 0
                                ? sampled_loss(used, targets)
                                : cross_entropy(used, output_layer(output_weight_, output_bias_), on_device(targets),
                                                settings_.label_smoothing);
  const at::Tensor count = at::scalar_tensor(targets.numel(), at::kLong);
  return {sums.loss, count, {{sums.plain, count}, {sums.correct, count}}};
}

// A token meets its own target and the negatives, and no other token's target, which would depend on the slice.
CrossEntropy Translator::sampled_loss(const at::Tensor& features, const at::Tensor& targets) {
  auto [words, corrections] =
      draw_negatives(settings_.negatives, settings_.target.size, services_->shared_random("negatives"));
  std::vector<std::int64_t> hits = values_of<std::int64_t>(targets);
  for (std::int64_t& hit : hits) {
    const auto found = std::ranges::lower_bound(words, hit);
    hit = found != words.end() && *found == hit ? 1 + (found - words.begin()) : 0;
  }
  words.insert(words.begin(), settings_.target.end);
  corrections.insert(corrections.begin(), 0);
  const at::Tensor drawn = at::tensor(words);
  const OutputLayer negatives = output_layer(services_->rows(output_weight_, drawn),
                                             services_->rows(output_bias_, drawn) + on_device(at::tensor(corrections)));
  const at::Tensor own =
      (features * services_->rows(output_weight_, targets)).sum(1) + services_->rows(output_bias_, targets);
  return sampled_cross_entropy(features, negatives, own, on_device(at::tensor(hits)));
}

Prediction Translator::predict(const Tensors& batch) {
  const bool has_targets = batch.contains("target");
  return {has_targets ? loss(batch) : Loss{}, has_targets && !settings_.bleu
                                                  ? Tensors{}
                                                  : translate(sentences_of(batch.at("source"), settings_.source.end))};
}

Continuations Translator::likeliest(const at::Tensor& features, std::int64_t width) const {
  const OutputLayer layer = output_layer(output_weight_, output_bias_);
  width = std::min(width, settings_.target.size);
  std::vector<at::Tensor> scores;
  std::vector<at::Tensor> tokens;
  for (const at::Tensor& part : features.to(at::kFloat).split(layer.chunk)) {
    std::tie(scores.emplace_back(), tokens.emplace_back()) =
        product(part, layer.weight, layer.bias).log_softmax(1, at::kFloat).topk(width);
  }
  return {width, values_of<std::int64_t>(at::cat(tokens)), values_of<float>(at::cat(scores))};
}

Tensors Translator::translate(const Sentences& source) {
  std::vector<std::int64_t> limits = values_of<std::int64_t>(source.lengths - 1);
  for (std::int64_t& limit : limits) limit = limit > 0 ? 2 * limit + 10 : 0;
  const std::unique_ptr<Decoding> decoding = start(source, services_->rows(source_embedding_, source.tokens));
  std::size_t rows = limits.size();
  const std::vector<Translation> found =
      search(limits, settings_.search, [&](const auto& parents, const auto& tokens, std::int64_t width) {
        const bool all_go_on = std::ranges::equal(parents, std::views::iota(std::int64_t{0}, std::int64_t(rows)));
        if (!all_go_on) decoding->keep(on_device(at::tensor(parents)));
        rows = parents.size();
        return likeliest(decoding->advance(services_->rows(target_embedding_, at::tensor(tokens))), width);
      });
  const at::Tensor tokens =
      at::full({std::ssize(found), std::max<std::int64_t>(1, std::ranges::max(limits))}, -1, at::kLong);
  std::vector<float> scores;
  for (const Translation& translation : found) {
    std::ranges::copy(translation.tokens, tokens[std::ssize(scores)].data_ptr<std::int64_t>());
    scores.push_back(float(translation.score));
  }
  return {{"translation", tokens}, {"score", at::tensor(scores)}};
}

}  // namespace flowrun::models
