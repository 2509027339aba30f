#include "plugins/train/pytorch/model_source.hpp"

#include "plugins/train/weights/shared_classes.hpp"

namespace flowrun::train {
namespace {

Value task_of(const contract::Stream& stream) {
  const bool has_labels = stream.fields.contains("labels");
  if (has_labels && stream.fields.contains("boxes")) return "detection";
  if (stream.fields["mask"].meaning == name_of(Meaning::class_map)) return "segmentation";
  if (has_labels) return stream.fields["labels"].several ? "multilabel" : "classification";
  return stream.fields.contains("targets") ? Value("regression") : Value();
}

Value description_of(const weights::Contents& file, const TorchRecipe& recipe, const contract::Stream& stream) {
  const auto [here, there] = weights::SharedClasses(stream.classes, file.classes);
  return Value::table({{"title", recipe.weights.string()},
                       {"unread", Value::list(file.unread)},
                       {"key", file.key},
                       {"normalization", to_value(file.normalization)},
                       {"classes", file.classes.size()},
                       {"rows_here", Value::list(here)},
                       {"rows_there", Value::list(there)}});
}

}  // namespace

ModelSource::ModelSource(const TorchRecipe& recipe, const contract::Stream& stream) {
  const contract::Run& run = recipe.run;
  const bool is_named_again = std::ranges::count(run.set_by_user, "model") > 0;
  if (!recipe.weights.empty() && !run.applies_checkpoint) {
    weights_ = weights::Contents::read(recipe.weights, recipe.weights_key);
  }
  const Value stored = Value::table({{"folder", run.run_folder},
                                     {"architecture", stream.architecture},
                                     {"normalization", to_value(stream.model_normalization)},
                                     {"programs", Value::list(stream.programs.keys())},
                                     {"is_trusted", run.trusts},
                                     {"is_named_again", is_named_again}});
  request_ = Value::table({{"node", run.node},
                           {"model", recipe.model.string()},
                           {"arguments", recipe.arguments.table},
                           {"task", task_of(stream)},
                           {"classes", Value::list(stream.classes)},
                           {"fields", to_value(stream.fields)},
                           {"key", Random(std::uint64_t(run.seed)).keyed("weights").key()},
                           {"start", !recipe.chosen_weights   ? "published"
                                     : recipe.weights.empty() ? "random"
                                                              : "file"},
                           {"weights", weights_ ? description_of(*weights_, recipe, stream) : Value()},
                           {"min_loaded", recipe.min_loaded},
                           {"label_smoothing", recipe.label_smoothing},
                           {"attachments", to_value(run.attachments)},
                           {"cache", to_value(run.cache)},
                           {"stored", run.applies_checkpoint ? stored : Value()}});
}

Value ModelSource::build(Interpreter& python) const {
  std::vector<NamedArray> arrays;
  if (weights_) {
    for (const auto& [name, dtype, shape, strides, values] : weights_->stored) {
      arrays.push_back({name, dtype, shape, strides, *values});
    }
  }
  return python.call("build", Value::table({{"request", request_}}), arrays);
}

}  // namespace flowrun::train
