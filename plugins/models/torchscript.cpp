#include <torch/csrc/jit/api/module.h>
#include <torch/csrc/jit/serialization/import.h>

#include <flowrun/storage.hpp>
#include <set>
#include <sstream>

#include "formats/checksum.hpp"
#include "formats/files.hpp"
#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/models/layers.hpp"

namespace flowrun::models {
namespace {

// Under this name a run keeps its copy.
constexpr const char* attachment = "model.pt";

std::span<const c10::Argument> arguments_of(const torch::jit::Method& method) {
  return std::span(method.function().getSchema().arguments()).subspan(1);
}

bool takes_all_fields(const torch::jit::Method& method) {
  return arguments_of(method).size() == 1 && arguments_of(method)[0].type()->kind() == c10::TypeKind::DictType;
}

// A batch that is not mixed, such as one for validation, gives each sample its own label again with a share of 0.
bool tells_of_mixing(const std::string& name) { return name == "mixed_labels" || name == "mixed_share"; }

c10::IValue argument_from(const Tensors& batch, const c10::Argument& argument, const torch::jit::Method& method) {
  const std::string& name = argument.name();
  const std::optional<c10::IValue>& fallback = argument.default_value();
  if (batch.contains(name) && (!fallback || c10::TensorType::get()->isSubtypeOf(*argument.type()))) {
    return batch.at(name);
  }
  if (fallback) return *fallback;
  TORCH_CHECK(tells_of_mixing(name) && batch.contains("labels"), "the model's `", method.name(), "` takes `", name,
              "`, which this batch does not have");
  return name == "mixed_labels" ? batch.at("labels") : at::zeros_like(batch.at("labels"), at::kFloat);
}

c10::IValue call(const torch::jit::Method& method, const Tensors& batch) {
  std::vector<c10::IValue> arguments;
  if (takes_all_fields(method)) {
    c10::Dict<std::string, at::Tensor> all;
    for (const auto& [name, tensor] : batch) all.insert(name, tensor);
    arguments.emplace_back(all);
  } else {
    for (const c10::Argument& argument : arguments_of(method)) {
      arguments.push_back(argument_from(batch, argument, method));
    }
  }
  return method(std::move(arguments));
}

// "net." if every parameter lies in a network `self.net`, and its names alone would not clash with the wrapper's.
std::string wrapper_of(const torch::jit::Module& script) {
  for (const auto& [name, child] : script.named_children()) {
    if (child.parameters().size() != script.parameters().size() || child.children().size() == 0) continue;
    std::string prefix = name + ".";
    std::set<std::string> names;
    const auto is_new = [&](const std::string& own) {
      return names.insert(own.starts_with(prefix) ? own.substr(prefix.size()) : own).second;
    };
    bool are_distinct = true;
    for (const auto& named : script.named_parameters()) are_distinct = is_new(named.name) && are_distinct;
    for (const auto& named : script.named_buffers()) are_distinct = is_new(named.name) && are_distinct;
    if (are_distinct) return prefix;
  }
  return {};
}

class ScriptNetwork final : public Network {
 public:
  ScriptNetwork(const torch::jit::Module& script, std::string output, bool has_targets)
      : script_(script), output_(std::move(output)), has_targets_(has_targets) {
    std::set<const void*> seen;
    mirror(script_, *this, seen);
    for (const torch::jit::Module& module : script_.modules()) {
      if (module.hasattr("running_mean") && is_trained(module)) norms_.push_back(module);
    }
  }

  void train(bool on) override {
    Network::train(on);
    script_.train(on);
    // One that `freeze` has caught keeps its statistics too.
    for (torch::jit::Module& norm : norms_) {
      if (!is_trained(norm)) norm.eval();
    }
  }

  Loss loss(const Tensors& batch) override {
    const c10::IValue result = call(script_.get_method("forward"), batch);
    const auto& parts = result.toTupleRef().elements();
    const at::Tensor sum = parts[0].toTensor();
    const at::Tensor count =
        parts[1].isTensor() ? parts[1].toTensor() : at::full({}, parts[1].toScalar(), sum.options().dtype(at::kDouble));
    TORCH_CHECK(sum.numel() == 1 && count.numel() == 1, "the model returns a loss of ", sum.sizes(), " and a count of ",
                count.sizes(), "\n  sum each to one number");
    return {sum, count};
  }

  Prediction predict(const Tensors& batch) override {
    Prediction prediction;
    if (has_targets_) prediction.loss = loss(batch);
    const std::optional<torch::jit::Method> method = script_.find_method("predict");
    if (!method) return prediction;
    const c10::IValue result = call(*method, batch);
    if (result.isTensor()) return {prediction.loss, {{output_, as_output(result)}}};
    for (const auto& entry : result.toGenericDict()) {
      prediction.outputs[entry.key().toStringRef()] = as_output(entry.value());
    }
    return prediction;
  }

 private:
  static bool is_trained(const torch::jit::Module& norm) {
    const c10::IValue weight = norm.attr("weight", c10::IValue());
    return weight.isTensor() && weight.toTensor().requires_grad();
  }

  static at::Tensor as_output(const c10::IValue& value) {
    return value.toTensor().to(value.toTensor().is_floating_point() ? at::kFloat : at::kLong);
  }

  // The trainer then moves, trains and saves the script's own tensors. One that is tied to another counts once.
  static void mirror(const torch::jit::Module& script, torch::nn::Module& module, std::set<const void*>& seen) {
    for (const auto& [name, tensor] : script.named_parameters(false)) {
      if (seen.insert(tensor.unsafeGetTensorImpl()).second) {
        module.register_parameter(name, tensor, tensor.requires_grad());
      }
    }
    for (const auto& [name, tensor] : script.named_buffers(false)) module.register_buffer(name, tensor);
    for (const auto& [name, child] : script.named_children()) {
      mirror(child, *module.register_module(name, std::make_shared<torch::nn::Module>()), seen);
    }
  }

  torch::jit::Module script_;
  std::vector<torch::jit::Module> norms_;
  std::string output_;
  bool has_targets_;
};

class TorchScript {
 public:
  void describe(Schema& schema) {
    schema.summary(
        "Train a model of your own from a TorchScript file. Its `forward` takes fields of the batch by name, and "
        "returns the sum of its losses and their count.");
    schema
        .param("file", file_,
               "What torch.jit.script(model).save has written. It is a program: use only files that you trust. "
               "`eval` and `predict` run it only if --set names it again.")
        .required()
        .operational();
    schema.param("task", task_, "Decides the metrics, and what its method `predict` must return.")
        .one_of({"other", "classification", "multilabel", "detection", "regression"});
  }

  void setup(Setup& setup) {
    const contract::Run run = contract::run_of(setup);
    predicts_ = run.predicts;
    if (task_ == "classification" && get_key(setup.stream, &contract::Stream::fields)["labels"].several) {
      throw Refusal("the task `classification` needs one label for each sample\n  set task = \"multilabel\"");
    }
    read_program(run, setup);
    const torch::jit::Module script = load();
    check_methods(script, setup);
    const std::string wrapper = wrapper_of(script);
    if (!wrapper.empty()) setup.stream.entry(&contract::Stream::wrapper) = wrapper;
    if (task_ != "other") setup.stream.entry(&contract::Stream::task) = task_;
    setup.stream.entry(&contract::Stream::row_major) = true;  // or a script's `view` would fail
    bool drops = false;
    for (const torch::jit::Module& module : script.modules()) {
      if (module.hasattr("running_mean")) setup.stream.entry(&contract::Stream::own_statistics) = true;
      drops = drops || module.type()->repr_str().find("Dropout") != std::string::npos;
    }
    if (drops && !run.applies_checkpoint) {
      setup.warn("its dropout draws from LibTorch's generator, so the result depends on the replicas and on restarts");
    }
  }

  std::shared_ptr<Network> build(TrainerServices& /*services*/) const {
    const bool classifies = task_ == "classification" || task_ == "multilabel";
    return std::make_shared<ScriptNetwork>(load(),
                                           classifies              ? "logits"
                                           : task_ == "detection"  ? "detections"
                                           : task_ == "regression" ? "values"
                                                                   : "output",
                                           !predicts_);
  }

 private:
  // Loading already runs code of the file. So it is read once, and the bytes that are checked are those that are
  // loaded.
  void read_program(const contract::Run& run, Setup& setup) {
    const bool is_stored = run.applies_checkpoint;
    const std::string flag = formatted("--set {}.model.file=", run.node);
    const bool has_copy = is_stored && run.attachments.contains(attachment);
    if (is_stored && std::ranges::count(run.set_by_user, "model.file") == 0) {
      const std::filesystem::path folder = run.run_folder;
      throw Refusal(
          formatted("the run's model is a TorchScript file, which is a program\n  if you trust it, name it with {}{}",
                    flag, (has_copy ? folder / "attachments" / attachment : file_).string()));
    }
    if (!storage::is_file(file_)) {
      throw Refusal(formatted("there is no file {}\n  name it with {}FILE; a run keeps a copy in attachments/{}",
                              file_.string(), flag, attachment));
    }
    program_ = read_file(file_, UINT64_MAX);
    const Value sum = formatted("{:016x}", checksum(program_));
    if (is_stored && setup.stream[&contract::Stream::sources]["TorchScript"] != sum) {
      throw Refusal(formatted(
          "{} does not match the checksum of the file that was trained\n  name that one with {}FILE{}", file_.string(),
          flag, has_copy ? formatted("; the checkpoint has it as attachments/{}", attachment) : ""));
    }
    setup.stream.entry(&contract::Stream::sources).entry("TorchScript") = sum;
    if (is_stored) return;
    setup.attach(attachment, file_.string());
    setup.stream.entry(&contract::Stream::programs).entry(attachment) = true;
  }

  torch::jit::Module load() const {
    try {
      std::istringstream bytes(program_);
      return torch::jit::load(bytes, at::Device(at::kCPU));
    } catch (const c10::Error& error) {
      throw Refusal(
          formatted("{} is no TorchScript file: {}\n  write one with torch.jit.script(model).save(FILE); a state_dict "
                    "belongs in `weights`",
                    file_.string(), split(error.what_without_backtrace(), '\n').at(0).substr(0, 160)));
    }
  }

  void check_methods(const torch::jit::Module& script, const Setup& setup) const {
    const std::optional<torch::jit::Method> forward = script.find_method("forward");
    const auto pair =
        forward ? forward->function().getSchema().returns().at(0).type()->cast<c10::TupleType>() : nullptr;
    if (!pair || pair->elements().size() != 2 || pair->elements()[0]->kind() != c10::TypeKind::TensorType) {
      throw Refusal(
          formatted("the `forward` of {} does not return a loss and a count\n  end it as in: return "
                    "cross_entropy(logits, labels, reduction=\"sum\"), len(labels)",
                    file_.string()));
    }
    const std::optional<torch::jit::Method> predict = script.find_method("predict");
    if ((task_ != "other" || predicts_) && !predict) {
      throw Refusal(formatted("{} needs a method `predict`\n  add one, marked with @torch.jit.export", file_.string()));
    }
    const std::vector<std::string>& fields = setup.stream[&contract::Stream::fields].keys();
    for (const torch::jit::Method& method : {forward.value(), predict.value_or(forward.value())}) {
      if (takes_all_fields(method)) continue;
      for (const c10::Argument& argument : arguments_of(method)) {
        const std::string& name = argument.name();
        if (argument.default_value() || std::ranges::count(fields, name) > 0) continue;
        if (tells_of_mixing(name) && std::ranges::count(fields, "labels") > 0) continue;
        throw Refusal(formatted(
            "the `{}` of {} takes `{}`, which is no field of the batch\n  {}name its arguments after these: {}",
            method.name(), file_.string(), name, did_you_mean(name, fields), join(fields)));
      }
    }
    if (script.parameters().size() == 0) {
      throw Refusal(file_.string() + " has no parameters\n  save it without torch.jit.freeze");
    }
  }

  std::filesystem::path file_;
  std::string program_;  // its contents
  std::string task_ = "other";
  bool predicts_ = false;
};

}  // namespace
}  // namespace flowrun::models

FLOWRUN_TORCH_STAGE("torchscript", flowrun::models::TorchScript)
