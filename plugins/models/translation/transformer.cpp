
#include "formats/formatted.hpp"
#include "plugins/models/translation/products.hpp"
#include "plugins/models/translation/translator.hpp"

namespace flowrun::models {
namespace {

struct TransformerSettings {
  TranslatorSettings common{.label_smoothing = 0.1, .tie = "target"};
  int layers = 6;
  std::int64_t heads = 8;
  std::optional<std::int64_t> feedforward;
};

struct Weights {
  at::Tensor weight;
  at::Tensor bias;

  at::Tensor project(const at::Tensor& input) const { return dense(input, weight, bias); }
  at::Tensor normalize(const at::Tensor& input) const { return at::layer_norm(input, weight.sizes(), weight, bias); }
};

// [samples, heads, places, width of a head]
struct Keys {
  at::Tensor keys;
  at::Tensor values;
};

struct Attention {
  Weights norm, in, out;
  std::int64_t heads = 1;

  // Of queries, keys and values, `count` from number `first` on.
  std::vector<at::Tensor> project(const at::Tensor& input, std::int64_t first, std::int64_t count) const {
    const std::int64_t width = input.size(2);
    const Weights part = count == 3 ? in
                                    : Weights{in.weight.narrow(0, first * width, count * width),
                                              in.bias.narrow(0, first * width, count * width)};
    std::vector<at::Tensor> parts =
        part.project(input).view({input.size(0), input.size(1), count, heads, -1}).unbind(2);
    for (at::Tensor& each : parts) each = each.transpose(1, 2);
    return parts;
  }

  at::Tensor attend(const at::Tensor& queries, const Keys& over, const std::optional<at::Tensor>& mask,
                    bool causal) const {
    const auto mix = [&](at::ScalarType type) {
      return at::scaled_dot_product_attention(queries.to(type), over.keys.to(type), over.values.to(type), mask, 0,
                                              causal);
    };
    // On a CPU, a sentence's small products are slower in bfloat16.
    const auto in_float = [&] {
      const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::DispatchKey::AutocastCPU);
      return mix(at::kFloat);
    };
    return out.project((queries.is_cpu() ? in_float() : mix(queries.scalar_type())).transpose(1, 2).flatten(2));
  }
};

struct Block {
  std::string name;
  Attention own;
  Attention source;  // in the decoder
  Weights norm, widen, narrow;
};

// What a decoder keeps of the source, and of its own places so far.
struct Context {
  at::Tensor mask;
  std::vector<Keys> source;  // by block
  std::vector<Keys> own;
  std::int64_t places = 0;
};

// The tensors have the names of torch.nn.Transformer's, with norm_first.
class TransformerNetwork final : public Translator {
 public:
  TransformerNetwork(TrainerServices& services, const TransformerSettings& settings)
      : Translator(services, settings.common, std::sqrt(3 / double(settings.common.width))),
        width_(settings.common.width),
        heads_(settings.heads) {
    // cuDNN's attention plans anew for each shape, for about a second, and nearly every batch has a shape of its own.
    at::globalContext().setSDPUseCuDNN(false);
    const std::int64_t wide = settings.feedforward.value_or(4 * width_);
    for (const bool decodes : {false, true}) {
      const std::string stack = decodes ? "decoder" : "encoder";
      for (int layer = 0; layer < settings.layers; ++layer) {
        const std::string name = formatted("{}.layers.{}.", stack, layer);
        (decodes ? decoder_ : encoder_)
            .push_back({name, add_attention(name + "self_attn.", name + "norm1."),
                        decodes ? add_attention(name + "multihead_attn.", name + "norm2.") : Attention{},
                        add_norm(name + (decodes ? "norm3." : "norm2.")), add_linear(name + "linear1.", width_, wide),
                        add_linear(name + "linear2.", wide, width_)});
      }
      (decodes ? decoder_norm_ : encoder_norm_) = add_norm(stack + ".norm.");
    }
  }

 private:
  class Steps final : public Decoding {
   public:
    Steps(TransformerNetwork& network, Context context) : network_(&network), context_(std::move(context)) {}

    at::Tensor advance(const at::Tensor& embedded) override {
      return network_->decode(embedded.unsqueeze(1), context_).squeeze(1);
    }

    void keep(const at::Tensor& rows) override {
      context_.mask = context_.mask.index_select(0, rows);
      for (std::vector<Keys>* all : {&context_.source, &context_.own}) {
        for (Keys& each : *all) each = {each.keys.index_select(0, rows), each.values.index_select(0, rows)};
      }
    }

   private:
    TransformerNetwork* network_;
    Context context_;
  };

  Weights add_linear(const std::string& prefix, std::int64_t inputs, std::int64_t outputs) {
    return {add_parameter(prefix + "weight", {outputs, inputs}, std::sqrt(6 / double(inputs + outputs))),
            add_parameter(prefix + "bias", {outputs}, 0)};
  }

  Weights add_norm(const std::string& prefix) {
    return {add_parameter(prefix + "weight", {width_}, 0, 1), add_parameter(prefix + "bias", {width_}, 0)};
  }

  Attention add_attention(const std::string& prefix, const std::string& norm) {
    return {add_norm(norm), add_linear(prefix + "in_proj_", width_, 3 * width_),
            add_linear(prefix + "out_proj.", width_, width_), heads_};
  }

  // Sines in the even columns, and cosines in the odd ones.
  at::Tensor with_places(const at::Tensor& embedded, std::int64_t first) {
    const std::int64_t end = first + embedded.size(1);
    if (!places_.defined() || places_.size(0) < end) {
      const at::Tensor rates = (at::arange(0, width_, 2, at::kDouble) * (-std::log(10000.0) / double(width_))).exp();
      const at::Tensor angles = at::arange(2 * end, at::kDouble).unsqueeze(1) * rates;
      places_ = on_device(at::stack({angles.sin(), angles.cos()}, 2).flatten(1).narrow(1, 0, width_).to(at::kFloat));
    }
    return at::add(places_.slice(0, first, end), embedded, std::sqrt(double(width_)));
  }

  at::Tensor feed_forward(const Block& block, const at::Tensor& input) const {
    const at::Tensor wide = block.widen.project(block.norm.normalize(input)).relu();
    return input + drop(block.narrow.project(wide), block.name + "linear2");
  }

  Context encode(const Sentences& source, const at::Tensor& embedded) {
    Context context{on_device(source.mask().unsqueeze(1).unsqueeze(1))};
    at::Tensor states = drop(with_places(embedded, 0), "source");
    for (const Block& block : encoder_) {
      const std::vector<at::Tensor> own = block.own.project(block.own.norm.normalize(states), 0, 3);
      states = feed_forward(block, states + drop(block.own.attend(own[0], {own[1], own[2]}, context.mask, false),
                                                 block.name + "self_attn"));
    }
    states = encoder_norm_.normalize(states);
    for (const Block& block : decoder_) {
      const std::vector<at::Tensor> parts = block.source.project(states, 1, 2);
      context.source.push_back({parts[0], parts[1]});
    }
    return context;
  }

  // All places at once, or one more.
  at::Tensor decode(const at::Tensor& embedded, Context& context) {
    const bool is_first = context.places == 0;
    at::Tensor states =
        drop(with_places(embedded, std::exchange(context.places, context.places + embedded.size(1))), "target");
    context.own.resize(decoder_.size());
    for (std::size_t i = 0; i < decoder_.size(); ++i) {
      const Block& block = decoder_[i];
      const std::vector<at::Tensor> own = block.own.project(block.own.norm.normalize(states), 0, 3);
      Keys& so_far = context.own[i];
      so_far = is_first ? Keys{own[1], own[2]}
                        : Keys{at::cat({so_far.keys, own[1]}, 2), at::cat({so_far.values, own[2]}, 2)};
      states = states + drop(block.own.attend(own[0], so_far, std::nullopt, is_first), block.name + "self_attn");
      const at::Tensor queries = block.source.project(block.source.norm.normalize(states), 0, 1)[0];
      states = feed_forward(block, states + drop(block.source.attend(queries, context.source[i], context.mask, false),
                                                 block.name + "multihead_attn"));
    }
    return decoder_norm_.normalize(states);
  }

  at::Tensor features(const Sentences& source, const at::Tensor& embedded_source,
                      const at::Tensor& embedded_target) override {
    Context context = encode(source, embedded_source);
    return decode(embedded_target, context);
  }

  std::unique_ptr<Decoding> start(const Sentences& source, const at::Tensor& embedded_source) override {
    return std::make_unique<Steps>(*this, encode(source, embedded_source));
  }

  std::int64_t width_;
  std::int64_t heads_;
  std::vector<Block> encoder_;
  std::vector<Block> decoder_;
  Weights encoder_norm_;
  Weights decoder_norm_;
  at::Tensor places_;
};

class Transformer {
 public:
  void describe(Schema& schema) {
    schema.summary(
        "Translate with a Transformer (Vaswani et al., 2017) that normalises before each sublayer. Dropout acts on the "
        "embeddings and on each sublayer's output.");
    schema.param("layers", settings_.layers, "Of the encoder, and of the decoder.").between(1, 256);
    schema.param("heads", settings_.heads, "Of each attention.").at_least(1);
    schema
        .param("feedforward", settings_.feedforward,
               "The width within a feed-forward sublayer. Four times `width` if not set.")
        .between(1, 1e6);
    settings_.common.add_to(schema);
  }

  void setup(Setup& setup) {
    settings_.common.setup(setup);
    setup.stream.entry(&contract::Stream::architecture) = Value::table({{"heads", settings_.heads}});
    if (settings_.common.width % settings_.heads != 0) {
      throw Refusal(formatted("{} heads cannot share a width of {}\n  make `width` a multiple of `heads`",
                              settings_.heads, settings_.common.width));
    }
  }

  std::shared_ptr<Network> build(TrainerServices& services) const {
    return std::make_shared<TransformerNetwork>(services, settings_);
  }

 private:
  TransformerSettings settings_;
};

}  // namespace
}  // namespace flowrun::models

FLOWRUN_TORCH_STAGE("transformer", flowrun::models::Transformer)
