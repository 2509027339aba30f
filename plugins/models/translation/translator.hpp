// What the translators share: embeddings, the output layer, the loss and the search.
#pragma once

#include <flowrun/torch/model.hpp>

#include "plugins/models/translation/cross_entropy.hpp"
#include "plugins/models/translation/settings.hpp"

namespace flowrun::models {

// In main memory. Each has its end, which also pads it.
struct Sentences {
  at::Tensor tokens;   // [samples, places]
  at::Tensor lengths;  // [samples]

  // True where there is a token.
  at::Tensor mask() const { return at::arange(tokens.size(1)) < lengths.unsqueeze(1); }
};

// A decoder that goes token by token, with a row for each hypothesis.
class Decoding {
 public:
  virtual ~Decoding() = default;

  // Goes on with these of its rows.
  virtual void keep(const at::Tensor& rows) = 0;

  // From the embeddings of the last tokens to the features of the next.
  virtual at::Tensor advance(const at::Tensor& embedded) = 0;
};

class Translator : public Network {
 public:
  Loss loss(const Tensors& batch) override;
  Prediction predict(const Tensors& batch) override;
  std::vector<std::string> figure_names() const override { return {"cross_entropy", "accuracy"}; }

 protected:
  // The embeddings and the output layer start within plus or minus `bound`.
  Translator(TrainerServices& services, const TranslatorSettings& settings, double bound);

  // All embeddings and features are [samples, places, width]. A place's features depend on no later target.
  virtual at::Tensor features(const Sentences& source, const at::Tensor& embedded_source,
                              const at::Tensor& embedded_target) = 0;
  virtual std::unique_ptr<Decoding> start(const Sentences& source, const at::Tensor& embedded_source) = 0;

  // Under a name with dots, within plus or minus `bound` around `centre`.
  at::Tensor add_parameter(const std::string& name, at::IntArrayRef shape, double bound, double centre = 0);

  at::Tensor drop(const at::Tensor& input, const std::string& name) const {
    return services_->dropout(input, settings_.dropout, name);
  }

  at::Tensor on_device(const at::Tensor& tensor) const { return send_to(tensor, output_bias_.device()); }

 private:
  OutputLayer output_layer(const at::Tensor& weight, const at::Tensor& bias) const;
  CrossEntropy sampled_loss(const at::Tensor& features, const at::Tensor& targets);
  Continuations likeliest(const at::Tensor& features, std::int64_t width) const;
  Tensors translate(const Sentences& source);

  TrainerServices* services_;
  TranslatorSettings settings_;
  at::Tensor source_embedding_;
  at::Tensor target_embedding_;
  at::Tensor output_weight_;
  at::Tensor output_bias_;
};

}  // namespace flowrun::models
