#include "runtime/commands/init/recipe.hpp"

#include <algorithm>
#include <flowrun/error.hpp>
#include <map>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/base/locations.hpp"
#include "runtime/base/status.hpp"
#include "runtime/commands/init/detector_recipe.hpp"
#include "runtime/plugin/parameters/variables.hpp"
#include "runtime/setup/task.hpp"

namespace flowrun::runtime {
namespace {

constexpr const char* users_file = "FILE.py:FUNCTION";
constexpr double published_rate = 1e-4;
constexpr double new_rate = 1e-3;

struct ModelNames {
  std::vector<std::string> built_in;  // the first stands for the default
  std::vector<std::string> of_pytorch;
};

bool has_own_task(const Circumstances& given) { return given.proposal.contains("task"); }

Recipe task_recipe(const Circumstances& given, const std::string& model, bool pretrained = true) {
  Catalog catalog;
  const std::string& name = given.proposal["task"].text();
  const flowrun_task task = functions_of(catalog.find(name));
  if (task.recipe == nullptr) {
    throw Refusal(
        formatted("the data is for the task \"{}\", and no plugin has a recipe for that\n  add the folder of {}.so to "
                  "FLOWRUN_PLUGIN_PATH",
                  name, name));
  }
  const Value request =
      to_value(contract::RecipeRequest{given.proposal, given.stream, given.images, given.on_gpu, model, pretrained});
  Value recipe;
  check(task.recipe(ValueView(request).get(), recipe.receiver()));
  return from_value<Recipe>(recipe);
}

ModelNames model_names(const Circumstances& given) {
  if (has_own_task(given)) {
    const Recipe recipe = task_recipe(given, "");
    return {recipe.built_in, recipe.of_pytorch};
  }
  static const std::map<std::string, ModelNames> names{
      {"detector",
       {{"ssd", "resnet18", "resnet50", "vgg16", "squeezenet", "small"},
        {"torchvision:NAME", "hf:OWNER/NAME", users_file}}},
      {"classifier",
       {{"classifier", "resnet18", "resnet50"}, {"timm:NAME", "torchvision:NAME", "hf:OWNER/NAME", users_file}}},
      {"translator", {{"transformer", "lstm"}, {}}},
      {"regressor", {{"regressor"}, {users_file}}}};
  return names.at(given.task);
}

bool is_in_a_file(const std::string& model) {
  return model.find(':') != std::string::npos && model.substr(0, model.rfind(':')).ends_with(".py");
}

bool has_form(const std::string& model, const std::string& form) {
  if (is_in_a_file(model)) return form == users_file;
  return form != users_file && model.starts_with(form.substr(0, form.find(':') + 1));
}

// A file that lies with the graph can be moved with it.
std::string seen_from(const std::filesystem::path& home, const std::string& model) {
  const std::size_t colon = model.rfind(':');
  const std::filesystem::path given = expand_home(model.substr(0, colon));
  if (!std::filesystem::is_regular_file(given)) {
    throw Refusal(formatted("--model {}: there is no file {}\n  name it as seen from the current folder",
                            printable(model), printable(given.string())));
  }
  const std::filesystem::path file =
      std::filesystem::canonical(std::filesystem::absolute(given).parent_path()) / given.filename();
  const std::filesystem::path below = file.lexically_relative(home);
  return (*below.begin() == ".." ? file : below).string() + model.substr(colon);
}

// A model does best at the size that it was trained on, which its name usually gives unless it is 224.
int size_in_name(std::string model) {
  std::ranges::replace_if(model, [](unsigned char letter) { return std::isalnum(letter) == 0; }, ' ');
  int size = 224;
  for (const std::string& word : split(model, ' ')) {
    for (const int usual : {224, 256, 336, 384, 448, 512}) size = word == std::to_string(usual) ? usual : size;
  }
  return size;
}

Recipe pytorch_recipe(const Circumstances& given, const std::string& model) {
  const bool is_published = !is_in_a_file(model);
  Recipe recipe = has_own_task(given) ? task_recipe(given, model)
                  : given.task == "detector"
                      ? pytorch_detector_recipe(given)
                      : Recipe{.graph = given.task == "classifier" ? "finetune" : "mat_regression"};
  recipe.model = model;
  Value trainer = Value::table({{"stage", "pytorch_trainer"},
                                {"model", Variables::escaped(is_published ? model : seen_from(given.home, model))}});
  // A user's model is taken to start from random weights.
  trainer.entry("optimizer") =
      Value::table({{"type", "adamw"}, {"learning_rate", is_published ? published_rate : new_rate}});
  trainer.entry("schedule") = Value::table({{"type", "cosine"}, {"warmup", "1 epoch"}});
  trainer.entry("clip_norm") = 1;
  if (given.task == "classifier" && !has_own_task(given)) {
    trainer.entry("label_smoothing") = 0.1;
    if (is_published) recipe.vars.entry("size") = size_in_name(model);
  }
  // Four images are too few for statistics.
  if (given.task == "detector" && is_published) trainer.entry("batch_norm") = "frozen";

  Value changes = Value::table({{"train.trainer", trainer}});
  for (const std::string& path : recipe.changes.keys()) changes.entry(path) = recipe.changes[path];
  recipe.changes = std::move(changes);
  recipe.notes.insert(recipe.notes.begin(), formatted("the model is {}, which PyTorch trains", printable(model)));
  return recipe;
}

Recipe built_in_recipe(const Circumstances& given, const std::string& model) {
  if (has_own_task(given)) return task_recipe(given, model);
  const bool is_default = model.empty() || model == model_names(given).built_in[0];
  if (given.task == "detector") return ssd_recipe(given, is_default ? "" : model);
  if (given.task == "regressor") return {.model = "regressor", .graph = "mat_regression"};
  if (given.task == "translator") {
    const std::string name = is_default ? "transformer" : model;
    return {.model = name, .graph = "nmt_" + name};
  }
  const std::string backbone = is_default ? "resnet18" : model;
  return {.model = backbone,
          .graph = "finetune",
          .vars = Value::table({{"backbone", backbone}}),
          .notes = {formatted("the model is {}, pretrained on ImageNet", backbone)},
          .fetches_weights = true};
}

}  // namespace

Recipe choose_recipe(const Circumstances& given, const std::string& model) {
  const auto [built_in, of_pytorch] = model_names(given);
  if (model.empty() || std::ranges::count(built_in, model) > 0) return built_in_recipe(given, model);
  if (std::ranges::any_of(of_pytorch, [&](const std::string& form) { return has_form(model, form); })) {
    return pytorch_recipe(given, model);
  }
  throw Refusal(formatted("--model {}: this data needs a {}, and that names none\n  {}{}", printable(model), given.task,
                          did_you_mean_value(model, built_in), models_for(given)));
}

void speed_up_new_layers(Recipe& recipe, const std::vector<std::string>& replaced) {
  constexpr std::string_view suffix = ".weight";
  for (const std::string& name : replaced) {
    if (!name.ends_with(suffix)) continue;
    recipe.changes.entry("train.trainer.optimizer.learning_rates").entry(name.substr(0, name.size() - suffix.size())) =
        new_rate;
  }
}

Recipe recipe_from_scratch(const Circumstances& given) {
  if (has_own_task(given)) return task_recipe(given, "", /*pretrained=*/false);
  Recipe recipe = built_in_recipe(given, given.task == "detector" ? "small" : "");
  if (!recipe.fetches_weights) return recipe;
  recipe.fetches_weights = false;
  recipe.vars.entry("weights") = "";
  recipe.changes.entry("train.trainer.freeze") = Value::list();
  recipe.notes = {formatted("the model is {}, from random weights", recipe.model)};
  return recipe;
}

std::string models_for(const Circumstances& given) {
  auto [names, of_pytorch] = model_names(given);
  names.insert(names.end(), of_pytorch.begin(), of_pytorch.end());
  return formatted("for a {}, --model takes: {}", given.task, join(names));
}

}  // namespace flowrun::runtime
