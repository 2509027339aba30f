
#include "formats/formatted.hpp"
#include "plugins/models/translation/products.hpp"
#include "plugins/models/translation/translator.hpp"

namespace flowrun::models {
namespace {

struct LstmSettings {
  TranslatorSettings common{.width = 500, .dropout = 0.3};
  int layers = 2;
  bool bidirectional = true;
};

constexpr double first_bound = 0.1;

// As in torch.nn.LSTM.
struct Cell {
  at::Tensor weight_ih, weight_hh, bias_ih, bias_hh;

  at::Tensor bias() const { return bias_ih + bias_hh; }
};

struct State {
  at::Tensor hidden;
  at::Tensor cell;

  void advance(const at::Tensor& from_input, const at::Tensor& from_hidden) {
    if (!cell.is_cpu()) {
      // Autocast would round the cell's state to 3 digits at each token.
      const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
      std::tie(hidden, cell, std::ignore) =
          at::_thnn_fused_lstm_cell(from_input.to(at::kFloat), from_hidden.to(at::kFloat), cell);
      return;
    }
    const std::vector<at::Tensor> gates = (from_input + from_hidden).to(at::kFloat).chunk(4, 1);
    cell = at::addcmul(gates[1].sigmoid() * cell, gates[0].sigmoid(), gates[2].tanh());
    hidden = gates[3].sigmoid() * cell.tanh();
  }
};

struct Encoded {
  at::Tensor memory;   // [samples, places, width]
  at::Tensor padding;  // [samples, 1, places], to add to the attention's scores
  std::vector<State> last;
};

struct DecoderWeights {
  std::vector<Cell> cells;
  at::Tensor key;
  at::Tensor combine;

  // The part of the first layer's gates that does not wait for the step before.
  at::Tensor embedded_gates(const at::Tensor& embedded) const {
    return dense(embedded, cells[0].weight_ih.narrow(1, 0, key.size(0)), cells[0].bias());
  }
};

// Luong's global attention with the general score. Each step's output is fed into the next.
class LstmDecoding final : public Decoding {
 public:
  LstmDecoding(const DecoderWeights& weights, Encoded encoded)
      : weights_(&weights),
        encoded_(std::move(encoded)),
        keys_(dense(encoded_.memory, weights.key)),
        combine_(weights.combine),
        feed_(at::zeros_like(encoded_.last[0].hidden)) {
    for (const Cell& cell : weights.cells) {
      inputs_.emplace_back(cell.weight_ih.slice(1, -weights.key.size(0)));
      hiddens_.emplace_back(cell.weight_hh);
      biases_.push_back(cell.bias());
    }
  }

  // `masks` are the dropout's, for the output of each layer but the last, and for the step's. They may be none.
  at::Tensor step(const at::Tensor& embedded_gates, std::span<const at::Tensor> masks) {
    at::Tensor input = feed_;
    for (std::size_t layer = 0; layer < inputs_.size(); ++layer) {
      if (layer > 0 && !masks.empty()) input = input * masks[layer - 1];
      State& state = encoded_.last[layer];
      state.advance(inputs_[layer](input) + (layer == 0 ? embedded_gates : biases_[layer]),
                    hiddens_[layer](state.hidden));
      input = state.hidden;
    }
    const at::Tensor attention = (input.unsqueeze(1).bmm(keys_.transpose(1, 2)) + encoded_.padding).softmax(2);
    feed_ = combine_(at::cat({attention.bmm(encoded_.memory).squeeze(1).to(at::kFloat), input}, 1)).tanh();
    return feed_ = masks.empty() ? feed_ : feed_ * masks.back();
  }

  at::Tensor advance(const at::Tensor& embedded) override { return step(weights_->embedded_gates(embedded), {}); }

  void keep(const at::Tensor& rows) override {
    for (at::Tensor* tensor : {&encoded_.memory, &encoded_.padding, &keys_, &feed_}) {
      *tensor = tensor->index_select(0, rows);
    }
    for (State& state : encoded_.last) state = {state.hidden.index_select(0, rows), state.cell.index_select(0, rows)};
  }

 private:
  const DecoderWeights* weights_;
  Encoded encoded_;  // whose states go on as the decoder's
  at::Tensor keys_;
  std::vector<RepeatedWeight> inputs_;
  std::vector<RepeatedWeight> hiddens_;
  std::vector<at::Tensor> biases_;
  RepeatedWeight combine_;
  at::Tensor feed_;
};

class LstmNetwork final : public Translator {
 public:
  LstmNetwork(TrainerServices& services, const LstmSettings& settings)
      : Translator(services, settings.common, first_bound) {
    const std::int64_t width = settings.common.width;
    for (int layer = 0; layer < settings.layers; ++layer) {
      std::vector<Cell>& directions = encoder_.emplace_back();
      const std::int64_t each = settings.bidirectional ? width / 2 : width;
      directions.push_back(add_cell("encoder", formatted("l{}", layer), width, each));
      if (settings.bidirectional) {
        directions.push_back(add_cell("encoder", formatted("l{}_reverse", layer), width, each));
      }
      decoder_.cells.push_back(add_cell("decoder", formatted("l{}", layer), layer == 0 ? 2 * width : width, width));
    }
    decoder_.key = add_parameter("attention.key.weight", {width, width}, first_bound);
    decoder_.combine = add_parameter("attention.combine.weight", {width, 2 * width}, first_bound);
  }

 private:
  Cell add_cell(const char* owner, const std::string& suffix, std::int64_t inputs, std::int64_t width) {
    const auto add = [&](const char* name, at::IntArrayRef shape) {
      return add_parameter(formatted("{}.{}_{}", owner, name, suffix), shape, first_bound);
    };
    return {add("weight_ih", {4 * width, inputs}), add("weight_hh", {4 * width, width}), add("bias_ih", {4 * width}),
            add("bias_hh", {4 * width})};
  }

  // The states at all places. Those of the padding come last, and change no other.
  static State unroll(const Cell& cell, const at::Tensor& inputs) {
    const RepeatedWeight recurrent(cell.weight_hh);
    const at::Tensor zeros = at::zeros({inputs.size(0), cell.weight_hh.size(1)}, cell.weight_hh.options());
    State state{zeros, zeros};
    std::vector<at::Tensor> hiddens;
    std::vector<at::Tensor> cells;
    for (const at::Tensor& gates : dense(inputs, cell.weight_ih, cell.bias()).unbind(1)) {
      state.advance(gates, recurrent(state.hidden));
      hiddens.push_back(state.hidden);
      cells.push_back(state.cell);
    }
    return {at::stack(hiddens, 1), at::stack(cells, 1)};
  }

  Encoded encode(const Sentences& source, const at::Tensor& embedded) const {
    const at::Tensor places = at::arange(source.tokens.size(1));
    const at::Tensor starts = at::arange(source.tokens.size(0)) * places.numel();
    const at::Tensor last = on_device(starts + source.lengths - 1);
    const at::Tensor mirrored =
        on_device(starts.unsqueeze(1) + at::where(source.mask(), source.lengths.unsqueeze(1) - 1 - places, places))
            .flatten();
    const auto backwards = [&](const at::Tensor& all) {
      return all.flatten(0, 1).index_select(0, mirrored).view_as(all);
    };
    const auto at_the_end = [&](const at::Tensor& all) { return all.flatten(0, 1).index_select(0, last); };

    Encoded encoded{embedded, on_device(source.mask().to(at::kFloat).log().unsqueeze(1))};
    for (const std::vector<Cell>& directions : encoder_) {
      const at::Tensor input = drop(encoded.memory, formatted("encoder {}", encoded.last.size()));
      State all = unroll(directions[0], input);
      encoded.memory = all.hidden;
      State& ending = encoded.last.emplace_back(State{at_the_end(all.hidden), at_the_end(all.cell)});
      if (directions.size() == 1) continue;
      all = unroll(directions[1], backwards(input));
      encoded.memory = at::cat({encoded.memory, backwards(all.hidden)}, 2);
      ending = {at::cat({ending.hidden, at_the_end(all.hidden)}, 1), at::cat({ending.cell, at_the_end(all.cell)}, 1)};
    }
    return encoded;
  }

  at::Tensor features(const Sentences& source, const at::Tensor& embedded_source,
                      const at::Tensor& embedded_target) override {
    LstmDecoding decoding(decoder_, encode(source, embedded_source));
    const at::Tensor ones = at::ones_like(embedded_target);
    std::vector<at::Tensor> masks(decoder_.cells.size());
    for (std::size_t i = 0; i < masks.size(); ++i) masks[i] = drop(ones, formatted("decoder {}", i + 1));
    const at::Tensor all_masks = at::stack(masks);
    std::vector<at::Tensor> outputs;
    for (const at::Tensor& gates : decoder_.embedded_gates(drop(embedded_target, "decoder 0")).unbind(1)) {
      outputs.push_back(decoding.step(gates, all_masks.select(2, std::ssize(outputs)).unbind()));
    }
    return at::stack(outputs, 1);
  }

  std::unique_ptr<Decoding> start(const Sentences& source, const at::Tensor& embedded_source) override {
    return std::make_unique<LstmDecoding>(decoder_, encode(source, embedded_source));
  }

  std::vector<std::vector<Cell>> encoder_;  // by layer and direction
  DecoderWeights decoder_;
};

class Lstm {
 public:
  void describe(Schema& schema) {
    schema.summary("Translate with LSTMs, global attention and input feeding (Luong et al., 2015).");
    schema.param("layers", settings_.layers, "Of the encoder, and of the decoder.").between(1, 64);
    schema.param("bidirectional", settings_.bidirectional, "Half of the encoder's width reads backwards.");
    settings_.common.add_to(schema);
  }

  void setup(Setup& setup) {
    settings_.common.setup(setup);
    if (settings_.bidirectional && settings_.common.width % 2 != 0) {
      throw Refusal("a bidirectional encoder halves its `width`\n  make that even");
    }
  }

  std::shared_ptr<Network> build(TrainerServices& services) const {
    return std::make_shared<LstmNetwork>(services, settings_);
  }

 private:
  LstmSettings settings_;
};

}  // namespace
}  // namespace flowrun::models

FLOWRUN_TORCH_STAGE("lstm", flowrun::models::Lstm)
