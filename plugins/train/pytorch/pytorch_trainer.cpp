#include <flowrun/device_finder.h>

#include <flowrun/stage.hpp>
#include <mutex>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/train/patterns.hpp"
#include "plugins/train/precision.hpp"
#include "plugins/train/pytorch/model_source.hpp"
#include "plugins/train/pytorch/remote_replica.hpp"
#include "plugins/train/rates.hpp"
#include "plugins/train/same_meaning.hpp"
#include "plugins/train/weights/hub.hpp"

namespace flowrun::train {
namespace {

using contract::Stream;

// Importing PyTorch takes seconds, so the process that has listed the devices goes on to hold a model.
std::unique_ptr<Interpreter>& spare_interpreter() {
  static std::unique_ptr<Interpreter> spare;
  return spare;
}

// A command may load several graphs.
Value devices_of_pytorch() {
  static const Value answer = (spare_interpreter() = std::make_unique<Interpreter>())->call("list_devices");
  if (answer["devices"].size() == 0) throw Error(answer["why_none"].text());
  return answer["devices"];
}

class PytorchTrainer {
 public:
  void describe(Schema& schema) {
    schema.summary(
        "Train any PyTorch model, on the PyTorch of FLOWRUN_PYTHON, with a process for each replica. The task supplies "
        "the loss, unless the model has its own.");
    schema.example("model = 'timm:resnet18'");
    schema
        .param("model", recipe_.model,
               "A library's model, or FILE.py:FUNCTION, which gets the number of classes and returns an nn.Module.")
        .or_prefixed({"timm:", "torchvision:", weights::hub_prefix})
        .required()
        .operational();
    schema.param("arguments", recipe_.arguments,
                 "Further arguments for what builds the model, as in { drop_path_rate = 0.1 }.");
    schema
        .param("weights", recipe_.chosen_weights,
               "Start from a safetensors or PyTorch file, an earlier run, a URL, or hf:OWNER/NAME. \"\" for none. If "
               "not set, "
               "a library's model has its published ones.")
        .or_prefixed(weights::hub_prefix)
        .or_empty()
        .operational();
    schema.param("optimizer", recipe_.torch_optimizer, "How gradients change the weights.");
    recipe_.describe_recipe(schema);
    schema
        .param("check_normalization", recipe_.check_normalization,
               "For a model that states no normalisation, refuse `weights` that were trained with another than this "
               "run's.")
        .operational();
    schema
        .param("label_smoothing", recipe_.label_smoothing,
               "The share of each label that is spread over all classes, in training.")
        .between(0, 1);
    schema
        .param("batch_norm", recipe_.batch_norm,
               "Statistics over each replica's slice, over all replicas, or the stored ones, which then never change.")
        .one_of({"local", "sync", "frozen"});
    schema.param("compile", recipe_.compile, "Pass the model through torch.compile. The first steps then take minutes.")
        .operational();
    schema
        .param("channels_last", recipe_.chosen_layout,
               "Keep images and filters in the layout that convolutions are fastest in. If not set, true for a "
               "library's model.")
        .operational();
  }

  void setup(Setup& setup) {
    recipe_.run = contract::run_of(setup);
    recipe_.node = setup.node;
    recipe_.optimizer = recipe_.torch_optimizer.shared;
    recipe_.weights = recipe_.chosen_weights.value_or("");
    announce_numerics(recipe_, setup);
    set_key(setup.stream, &Stream::accumulate, recipe_.accumulate);
    setup.stream.entry(&contract::Stream::always_synchronous) = true;
    const ModelSource& source = source_.emplace(recipe_, contract::stream_of(setup));
    first_ = spare_interpreter() ? std::move(spare_interpreter()) : std::make_unique<Interpreter>();
    const Value model = source.build(*first_);
    for (const std::string& note : model["notes"].texts()) setup.note(note);
    for (const std::string& warning : model["warnings"].texts()) setup.warn(warning);
    if (recipe_.run.applies_checkpoint) return;

    const Value& added = model["stream"];
    for (const std::string& key : added.keys()) setup.stream.entry(key) = added[key];
    if (const std::optional<weights::Contents>& file = source.weights()) {
      if (added[&Stream::model_normalization].is_null()) require_same_normalization(*file, recipe_, setup);
      setup.stream.entry(&Stream::sources).entry("weights") = file->checksum;
    }
    choose_parameters(model, setup);
    const Value cuts = Value::table({{"replicas", recipe_.run.replicas}, {"settings", settings()}});
    for (const std::string& warning : first_->call("examine", cuts).texts()) setup.warn(warning);
    suggest_faster_steps(recipe_, setup);
    if (!recipe_.compile) setup.suggest({{"model"}, "compile the model", {recipe_.run.node + ".compile=true"}});
  }

  std::unique_ptr<RemoteReplica> open_replica(const Replica& replica) const {
    std::unique_ptr<Interpreter> python;
    {
      const std::scoped_lock lock(mutex_);
      python = std::move(first_);
    }
    if (!python && source_) source_->build(*(python = std::make_unique<Interpreter>()));
    return std::make_unique<RemoteReplica>(recipe_, replica, std::move(python), settings(), has_failed_);
  }

 private:
  void choose_parameters(const Value& model, Setup& setup) {
    const std::vector<std::string> names = model["parameters"].texts();
    require_matching_patterns(recipe_, names);
    if (const std::optional<std::string> note = layer_decay_note(recipe_, names)) setup.note(*note);
    for (const auto& [name, own] : rates_of(recipe_.optimizer, names)) {
      if (selects(recipe_.freeze, name)) continue;
      rates_.entry(name) = Value::list({own.learning_rate, own.decays});
    }
    const std::vector<std::string> random = model["random_parameters"].texts();
    const auto lost = std::ranges::find_if(random, [&](const std::string& name) { return !rates_.contains(name); });
    if (lost != random.end()) {
      setup.warn(formatted("{} is frozen although no weights have set it\n  --set '{}.freeze=[]' trains all", *lost,
                           recipe_.run.node));
    }
    if (const std::size_t frozen = names.size() - rates_.size(); frozen > 0) {
      setup.note(formatted("{} of {} are frozen", frozen, counted(std::ssize(names), "parameter")));
    }
  }

  // As python/flowrun/training/settings.py has them. A replica adds its own.
  Value settings() const {
    return Value::table({{"trains", !recipe_.run.applies_checkpoint},
                         {"predicts", recipe_.run.predicts},
                         {"batch_size", recipe_.run.batch_size},
                         {"optimizer", recipe_.optimizer.type},
                         {"optimizer_arguments", recipe_.torch_optimizer.arguments()},
                         {"learning_rate", recipe_.optimizer.learning_rate},
                         {"rates", rates_},
                         {"clip_norm", to_value(recipe_.clip_norm)},
                         {"clip_value", to_value(recipe_.clip_value)},
                         {"averages", recipe_.ema > 0},
                         {"batch_norm", recipe_.batch_norm},
                         {"accumulate", recipe_.accumulate},
                         {"skip_non_finite", recipe_.skip_non_finite},
                         {"precision", recipe_.precision},
                         {"tf32", recipe_.tf32},
                         {"tf32_matmul", recipe_.tf32_matmul},
                         {"autotune", recipe_.autotunes()},
                         {"deterministic", recipe_.deterministic},
                         {"compile", recipe_.compile},
                         {"channels_last", to_value(recipe_.chosen_layout)}});
  }

  TorchRecipe recipe_;
  std::optional<ModelSource> source_;
  Value rates_ = Value::table();  // of the parameters that `freeze` leaves
  std::shared_ptr<std::atomic<bool>> has_failed_ = std::make_shared<std::atomic<bool>>(false);
  mutable std::mutex mutex_;
  mutable std::unique_ptr<Interpreter> first_;  // it has built the model in `setup`, and goes to the first that asks
};

const void* find_trainer_ability(const char* id) {
  static constexpr flowrun_device_finder finder{sizeof(flowrun_device_finder), [](flowrun_receiver devices) {
                                                  return detail::guard([&] { devices_of_pytorch().send(devices); });
                                                }};
  return std::string_view(id) == FLOWRUN_DEVICE_FINDER ? &finder : detail::find_ability<PytorchTrainer>(id);
}

}  // namespace
}  // namespace flowrun::train

FLOWRUN_DETAIL_ENTRY("pytorch_trainer", flowrun::train::PytorchTrainer, nullptr, flowrun::train::find_trainer_ability)
