#include "runtime/commands/init/fitting.hpp"

#include <algorithm>
#include <cmath>
#include <flowrun/contracts/stream.hpp>
#include <memory>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/base/console.hpp"
#include "runtime/commands/init/rehearsal.hpp"
#include "runtime/commands/init/run_time.hpp"
#include "runtime/plugin/parameters/faults.hpp"

namespace flowrun::runtime {
namespace {

// A few steps do not give more than two digits.
std::string rough_duration(double seconds) {
  if (seconds < 90) return formatted("{:.0f} s", std::ceil(seconds));
  if (seconds < 90 * 60) return formatted("{:.0f} min", seconds / 60);
  return formatted("{:.{}f} h", seconds / 3600, seconds < 10 * 3600 ? 1 : 0);
}

Document with_overrides(Document document, const FittingRequest& request) {
  for (const std::string& assignment : request.overrides) apply_assignment(document, assignment, "flowrun init");
  return document;
}

// On the CPU, so that what fails is the model and not a device.
std::unique_ptr<Rehearsal> rehearse(Draft& draft, const Recipe& recipe, const FittingRequest& request) {
  draft.follow(recipe);
  return std::make_unique<Rehearsal>(with_overrides(draft.document(), request), /*on_cpu=*/true);
}

// The place in a shipped graph would mean nothing to the user.
std::string without_place(const std::string& message) {
  constexpr std::string_view node = "train.trainer: ";
  const std::size_t at = message.find(node);
  return at == std::string::npos ? message : message.substr(at + node.size());
}

const char* way_without_weights(const std::string& task) {
  return task == "detector" ? "or take --model small, a detector that starts from random weights"
                            : "or set HF_HUB_OFFLINE=1 and leave --model out, to start from random weights";
}

[[noreturn]] void refuse_model(const Refusal& refusal, const Circumstances& given) {
  std::vector<std::string> messages = messages_of(refusal);
  std::ranges::transform(messages, messages.begin(), without_place);
  messages.back() += "\n  " + models_for(given);
  throw Refusals(messages);
}

// Only a model that nobody has named gives way to a weaker one, and never for a failure that may pass.
std::unique_ptr<Rehearsal> rehearse_or_fall_back(Draft& draft, Recipe& recipe, const FittingRequest& request) {
  const std::string& task = draft.circumstances().task;
  try {
    return rehearse(draft, recipe, request);
  } catch (const StorageError& error) {
    if (!recipe.fetches_weights) throw;
    const std::string message = without_place(error.what());
    throw StorageError(formatted("{}\n  run init again once the weights can be fetched, {}",
                                 message.substr(0, message.find('\n')), way_without_weights(task)));
  } catch (const Error& error) {
    if (!recipe.fetches_weights) {
      if (const auto* refusal = dynamic_cast<const Refusal*>(&error)) refuse_model(*refusal, draft.circumstances());
      throw;
    }
    const std::string message = without_place(error.what());
    if (!request.model.empty()) throw Refusal(formatted("{}\n  {}", message, way_without_weights(task)));
    recipe = recipe_from_scratch(draft.circumstances());
    recipe.notes.push_back(formatted(
        "it needs far more data than a pretrained model, whose weights could not be had: {}; then run init again",
        message));
    return rehearse(draft, recipe, request);
  }
}

}  // namespace

std::string Fitting::time_text() const {
  if (!seconds) return {};
  return formatted("its {} will take about {} on {}, with the evaluations", counted(steps, "step"),
                   rough_duration(*seconds), machine);
}

Fitting fit_model(Draft& draft, const FittingRequest& request) {
  const Silence silence;  // the readers have had their say, and the run tells of the model
  Circumstances& given = draft.circumstances();
  given.home = request.home;
  // Which devices there are depends on the trainer.
  draft.follow(choose_recipe(given, request.model));
  given.on_gpu = !Graph(with_overrides(draft.document(), request)).devices().on_cpu();
  Recipe recipe = choose_recipe(given, request.model);
  std::unique_ptr<Rehearsal> rehearsal = rehearse_or_fall_back(draft, recipe, request);
  for (const std::string& remark : recipe.notes) draft.note(remark);
  const Assembly& assembly = rehearsal->assembly();
  Fitting fitting{recipe.model, planned_steps(assembly.graph().run(), assembly.paths().front().sampler).value_or(0)};
  if (rehearsal->plan() == nullptr) {
    draft.note("to train, first run pip install 'flowrun[train]'");
    return fitting;
  }
  if (!recipe.fetches_weights) {
    const Value& pretrained = assembly.stream(rehearsal->plan()->trainer())[&contract::Stream::pretrained];
    speed_up_new_layers(recipe, pretrained["replaced"].texts());
    draft.follow(recipe);
  }
  if (!request.times) return fitting;

  // The graph is worth having even if it does not run here, as when it is too large for this GPU.
  try {
    if (given.on_gpu) {
      rehearsal.reset();
      rehearsal = std::make_unique<Rehearsal>(with_overrides(draft.document(), request), /*on_cpu=*/false);
    }
    const Graph& graph = rehearsal->plan()->graph();
    fitting.machine =
        given.on_gpu ? counted(graph.budget().replicas, "GPU") : counted(graph.budget().threads, "CPU thread");
    fitting.seconds = estimate_run_time(*rehearsal->plan());
  } catch (const Error& error) {
    draft.note(formatted("the run could not be timed, since its first steps failed: {}", error.what()));
  }
  return fitting;
}

}  // namespace flowrun::runtime
