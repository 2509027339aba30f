#include <flowrun/contracts/run.hpp>
#include <flowrun/torch/model.hpp>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/train/patterns.hpp"
#include "plugins/train/precision.hpp"
#include "plugins/train/pretrained.hpp"
#include "plugins/train/rates.hpp"
#include "plugins/train/same_meaning.hpp"
#include "plugins/train/weights/hub.hpp"
#include "plugins/train/worker.hpp"

namespace flowrun::train {
namespace {

using contract::Stream;

class Trainer {
 public:
  void describe(Schema& schema) {
    schema.summary(
        "Train a model with LibTorch. Each replica takes its slice of the batch; losses are summed, and divided by "
        "their count over all replicas.");
    schema.plugin("model", FLOWRUN_MODEL, "The network and its loss.").required();
    schema
        .param("weights", settings_.weights,
               "Start from a safetensors or PyTorch file, an earlier run, a URL, or hf:OWNER/NAME. \"\" for none.")
        .or_prefixed(weights::hub_prefix)
        .or_empty()
        .operational();
    schema.param("optimizer", settings_.optimizer, "How gradients change the weights.");
    settings_.describe_recipe(schema);
    schema
        .param("check_normalization", settings_.check_normalization,
               "Refuse `weights` that are known to have been trained with another mean or std than this run's.")
        .operational();
    schema
        .param("batch_norm", settings_.batch_norm,
               "Statistics over all replicas, over fixed groups of the batch, over each replica's slice, or the stored "
               "ones, which then never change.")
        .one_of({"sync", "groups", "local", "frozen"});
    schema
        .param("batch_norm_group", settings_.batch_norm_group, "The samples of a group, with batch_norm = \"groups\".")
        .between(2, 1e6);
    schema.param("sparse", settings_.sparse,
                 "Exchange and update only the rows that a step has used of embeddings, and of a sampled output layer. "
                 "Momentum, Adam and weight decay then leave the other rows alone.");
  }

  void setup(Setup& setup) {
    settings_.run = contract::run_of(setup);
    const Stream stream = contract::stream_of(setup);
    settings_.optimizer.check();
    std::tie(model_, model_instance_) = setup.node.child<ModelAbility>("model");
    settings_.node = setup.node;
    check_reaches(settings_.run.device);
    if (settings_.run.device == "cpu") keep_large_cpu_tensors();
    announce_numerics(settings_, setup);
    set_key(setup.stream, &Stream::accumulate, settings_.accumulate);
    settings_.channels_last = !stream.row_major;
    settings_.host_fields = stream.host_fields;
    settings_.fields = stream.fields;
    settings_.task = stream.task.value_or("");
    if (settings_.run.applies_checkpoint) return;
    settings_.classes = std::ssize(stream.classes);
    settings_.targets = std::ssize(stream.fields["targets"].names);
    settings_.mixers = stream.mixed_by;
    choose_sparse_parameters(stream, setup);
    suggest_remedies(stream, setup);
    prepare_weights(stream, setup);
    if (stream.input_norm) refuse_frozen_input_norm(*stream.input_norm + ".weight");
    prepare_batch_norm(stream, setup);
  }

  std::unique_ptr<Worker> open_replica(const Replica& replica) const {
    return std::make_unique<Worker>(settings_, replica, [this](TrainerServices& services) {
      std::shared_ptr<Network> network = build(services);
      pretrained_.load_into(*network);
      for (const auto& named : network->named_parameters()) {
        if (settings_.run.applies_checkpoint || selects(settings_.freeze, named.key())) {
          named.value().set_requires_grad(false);
        }
      }
      return network;
    });
  }

 private:
  std::shared_ptr<Network> build(TrainerServices& services) const {
    std::shared_ptr<Network> network;
    detail::check(model_->build(model_instance_, &services, &network));
    return network;
  }

  void refuse_frozen_input_norm(const std::string& weight) const {
    if (pretrained_.has(weight) || (settings_.batch_norm != "frozen" && !selects(settings_.freeze, weight))) return;
    throw Refusal(
        formatted("{} is frozen, so the model cannot learn the raster's scale\n  add a `normalize` to each "
                  "chain, with the `channel_mean` and `channel_std` that `flowrun check` prints",
                  weight));
  }

  void prepare_batch_norm(const Stream& stream, Setup& setup) {
    // A graph may spell out the default beside "groups", and still be run with --set batch_norm=sync.
    if (settings_.batch_norm != "groups" && settings_.batch_norm_group != Settings().batch_norm_group) {
      setup.warn(
          formatted("batch_norm_group = {} has no effect with batch_norm = \"{}\"\n"
                    "  remove it, or --set {}.batch_norm=groups",
                    settings_.batch_norm_group, settings_.batch_norm, settings_.run.node));
    }
    if (stream.own_statistics) {
      if (settings_.batch_norm == "frozen") {
        throw Refusal("batch_norm = \"frozen\" does not reach this model's own BatchNorm\n  remove it");
      }
      if (settings_.batch_norm == "groups") {
        setup.warn("batch_norm = \"groups\" does not reach this model's own BatchNorm");
      }
      settings_.batch_norm = settings_.run.replicas > 1 ? "local" : "sync";
    }
    if (stream.without_batch_norm) {
      if (settings_.batch_norm == "groups") settings_.batch_norm = "sync";
      return;
    }
    if (settings_.batch_norm == "groups") return prepare_groups(setup);
    if (settings_.accumulate > 1 && settings_.batch_norm != "frozen") {
      setup.warn(
          "BatchNorm takes its statistics from one part of a batch, so a model that has it depends on `accumulate`");
    }
    if (settings_.batch_norm == "local") {
      setup.warn("with batch_norm = \"local\", the result depends on the number of replicas");
    }
  }

  void prepare_groups(Setup& setup) const {
    set_key(setup.stream, &Stream::group, settings_.batch_norm_group);
    const contract::Run& run = settings_.run;
    const std::int64_t groups = settings_.groups();
    const std::int64_t pieces = std::int64_t{run.replicas} * settings_.accumulate;
    if (groups >= pieces) return;
    setup.warn(formatted(
        "a batch of {} has {} for BatchNorm, which cannot be cut into {} for {}\n  lower {}.batch_norm_group, "
        "or raise {}.size",
        run.batch_size, counted(groups, "group"), counted(pieces, "piece"),
        groups < run.replicas ? "the replicas, so some idle" : "`accumulate`", run.node, run.batcher));
  }

  void choose_sparse_parameters(const Stream& stream, Setup& setup) {
    if (settings_.sparse) settings_.sparse_parameters = stream.sparse_parameters;
    if (!settings_.sparse && !stream.sparse_parameters.empty()) {
      setup.suggest({{"exchange", "model"},
                     "exchange and update only the rows in use, in a new run",
                     {settings_.run.node + ".sparse=true"}});
      setup.stream.erase(key_name(&Stream::sparse_parameters));
    }
    const OptimizerSettings& optimizer = settings_.optimizer;
    if (settings_.sparse_parameters.empty()) return;
    if ((optimizer.type == "sgd" && optimizer.momentum > 0) || optimizer.weight_decay.value_or(0) > 0) {
      setup.warn(
          "momentum and weight decay act on an embedding's row only in the steps that use it, unless sparse = false");
    }
  }

  void suggest_remedies(const Stream& stream, Setup& setup) const {
    suggest_faster_steps(settings_, setup);
    if (settings_.batch_norm != "sync" || stream.without_batch_norm) return;
    const bool has_groups_for_all =
        !stream.own_statistics &&
        settings_.run.batch_size >= std::int64_t{settings_.batch_norm_group} * settings_.run.replicas;
    const std::string key = settings_.run.node + ".batch_norm=";
    setup.suggest(
        has_groups_for_all
            ? Remedy{{"exchange"}, "take BatchNorm's statistics over groups of samples, in a new run", {key + "groups"}}
            : Remedy{{"exchange"}, "keep BatchNorm's statistics apart, in a new run", {key + "local"}});
  }

  // A network is built for this alone, so that all is refused before the run has a folder.
  void prepare_weights(const Stream& stream, Setup& setup) {
    const OptimizerSettings& optimizer = settings_.optimizer;
    if (settings_.weights.empty() && stream.usual_weights) {
      setup.warn(
          formatted("the backbone starts from random weights; for the published accuracy, set `weights` to "
                    "ImageNet's, such as {}",
                    *stream.usual_weights));
    }
    if (settings_.weights.empty() && settings_.freeze.empty() && optimizer.learning_rates.empty() &&
        optimizer.no_decay.empty() && optimizer.layer_decay >= 1) {
      return;
    }
    const Replica alone;
    Services services(alone, "frozen", settings_.run.seed);
    const std::shared_ptr<Network> network = build(services);
    const std::vector<std::string> names = network->named_parameters().keys();
    require_matching_patterns(settings_, names);
    if (const std::optional<std::string> note = layer_decay_note(settings_, names)) setup.note(*note);
    if (!settings_.weights.empty()) {
      const WeightFile file = WeightFile::read(settings_.weights, settings_.weights_key);
      require_same_meaning(file, settings_.weights.string(), stream);
      pretrained_ = Pretrained(file, settings_, *network, setup);
      require_same_normalization(file, settings_, setup);
      setup.stream.entry(key_name(&Stream::sources)).entry("weights") = file.checksum;
    }
    const auto frozen =
        std::ranges::count_if(names, [&](const std::string& name) { return selects(settings_.freeze, name); });
    const auto random = std::ranges::find_if(
        names, [&](const std::string& name) { return selects(settings_.freeze, name) && !pretrained_.has(name); });
    if (random != names.end()) {
      setup.warn(formatted("{} is frozen although `weights` has not set it\n  --set '{}.freeze=[]' trains all", *random,
                           settings_.run.node));
    }
    if (frozen > 0) setup.note(formatted("{} of {} are frozen", frozen, counted(std::ssize(names), "parameter")));
  }

  Settings settings_;
  Pretrained pretrained_;
  const ModelAbility* model_ = nullptr;
  void* model_instance_ = nullptr;
};

}  // namespace
}  // namespace flowrun::train

FLOWRUN_TORCH_STAGE("trainer", flowrun::train::Trainer)
