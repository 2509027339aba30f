#include "runtime/commands/cli/summary.hpp"

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/base/memory.hpp"
#include "runtime/base/progress.hpp"
#include "runtime/setup/node_table.hpp"
#include "runtime/train/diagnosis/forecast.hpp"
#include "runtime/train/diagnosis/verdict.hpp"

namespace flowrun::runtime {
namespace {

// A node's load is the share of the time in which it has kept busy all that it has: its threads, or the replicas.
Value loaded_graph(const TrainingPlan& plan, const TrainingTimes& times) {
  const Budget& budget = plan.graph().budget();
  const Measures all = Measures::of(plan, 0);
  const double seconds = std::max(1e-9, times.waiting + times.training + times.evaluating);
  const auto load_of = [&](const GraphNode& node) {
    const double busy = plan.assembly().stage(node).load.busy_seconds() / seconds;
    if (node.role == Role::trainer) return all.mean_share(Activity::computing);
    if (node.role == Role::collective) return all.mean_share(Activity::exchange);
    if (node.role == Role::evaluator) return all.mean_share(Activity::evaluation);
    if (node.role == Role::observer) return busy;
    return busy / (budget.processes * std::min(budget.threads, node.concurrency().value_or(budget.threads)));
  };
  Value nodes = Value::list();
  for (const GraphNode* node : plan.graph().nodes()) {
    if (!node->live) continue;
    Value inputs = Value::list();
    for (const GraphNode* input : node->inputs) inputs.append(input->id);
    nodes.append(Value::table({{"node", node->id},
                               {"chain", node->chain},
                               {"stage", node->plugin->name()},
                               {"inputs", inputs},
                               {"load", plan.assembly().has(*node) ? Value(std::min(1.0, load_of(*node))) : Value()}}));
  }
  return nodes;
}

}  // namespace

Value summarize(const char* status, const Options& options, TrainingPlan& plan, const Training& training,
                const RunFolder& folder) {
  const contract::Progress& progress = training.state().progress;
  const RunMetrics& metrics = training.metrics();
  const TrainingTimes& times = training.times();
  Value nodes = Value::list();
  for (const DataPath& path : plan.assembly().paths()) {
    const Value table = node_table(path);
    for (const Value& node : table.items()) nodes.append(node);
  }
  const bool is_done = status == std::string_view("done");
  const Value early_stop =
      is_done && progress.step < plan.steps()
          ? Value::table({{"reason", to_value(training.state().stop_reason)}, {"observers", observers_hash(plan)}})
          : Value();
  // Where no score chooses a checkpoint, the last is the best.
  const bool ends_as_best = !metrics.best && plan.store() != nullptr && !plan.validations().empty() && is_done;
  const Value best = ends_as_best ? to_value(contract::Best{progress.step, metrics.latest}) : to_value(metrics.best);
  const Budget& budget = plan.graph().budget();
  const Measures steady = training.steady_measures();
  const std::int64_t gradient_bytes = metrics.train ? metrics.train->gradient_bytes.value_or(0) : 0;
  return Value::table(
      {{"format", run_format},
       {"status", status},
       {"early_stop", early_stop},
       {"folder", std::filesystem::absolute(folder.path()).lexically_normal().string()},
       {"overrides", Value::list(options.overrides())},
       {"step", progress.step},
       {"steps", plan.steps()},
       {"samples", progress.samples},
       {"seconds", times.waiting + times.training + times.evaluating},
       {"samples_per_second", times.samples > 0 ? double(times.samples) / (times.waiting + times.training) : 0.0},
       {"tokens_per_second",
        times.tokens > 0 ? Value(double(times.tokens) / (times.waiting + times.training)) : Value()},
       {"overflowed_steps", times.overflowed_steps},
       {"peak_memory_bytes", peak_memory_bytes()},
       {"devices", plan.graph().devices().list()},
       {"unusable_devices", Value::list(plan.graph().devices().unusable())},
       {"generated_data", plan.data().is_generated()},
       {"images", plan.graph().images(plan.data().batcher())},
       {"task", plan.assembly().stream(plan.trainer())[&contract::Stream::task]},
       {"numerics", plan.numerics()},
       {"pretrained", get_key(plan.assembly().stream(plan.trainer()), &contract::Stream::pretrained)},
       {"threads", budget.threads},
       {"replicas", budget.replicas},
       {"processes", budget.processes},
       {"metrics", metrics.latest},
       {"best", best},
       {"bottleneck", steady.samples > 0 ? judge_training(plan, steady).table() : Value()},
       {"time", time_table(Measures::of(plan, 0).replicas)},
       {"prediction", steady.nodes.empty() || steady.nodes[plan.data().last_place()].samples == 0
                          ? Value::list()
                          : forecast(Costs::of_run(plan, steady, double(gradient_bytes)), {usable_cores(budget)})},
       {"graph", loaded_graph(plan, times)},
       {"gradient_bytes_per_step", gradient_bytes},
       {"nodes", nodes},
       {"findings", plan.assembly().findings().list()}});
}

std::vector<std::string> summary_lines(const Value& summary, const TrainingPlan& plan) {
  const std::int64_t resumed_at = summary["resumed_at"].integer();
  const std::int64_t step = summary["step"].integer();
  const Value& early_stop = summary["early_stop"];
  std::string headline = summary["status"] == Value("done") && early_stop.is_null()
                             ? counted(step, "step")
                             : formatted("{} after {} of {}", early_stop.is_null() ? "stopped" : "done",
                                         with_commas(step), counted(summary["steps"].integer(), "step"));
  const auto gpus = std::int64_t(summary["devices"].size());
  headline += formatted(", {}{} in {} on {}{}", counted(summary["samples"].integer(), "sample"),
                        resumed_at > 0 ? ", the last " + counted(step - resumed_at, "step") : "",
                        duration_text(summary["seconds"].real()), gpus > 0 ? counted(gpus, "GPU") + " and " : "",
                        counted(summary["threads"].integer(), "CPU thread"));
  if (summary["processes"].integer() > 1) {
    headline += formatted(" in each of {} processes", summary["processes"].integer());
  }
  if (const Value& rate = summary["tokens_per_second"]; !rate.is_null()) {
    headline += formatted(", {} tokens/s", with_commas(std::llround(rate.real())));
  }
  if (summary["metrics"].size() > 0) headline += "; " + metrics_text(summary["metrics"], plan.display().styles);
  if (!summary["best"].is_null()) headline += ", best at step " + with_commas(summary["best"]["step"].integer());
  std::vector<std::string> lines{headline};
  if (!early_stop.is_null()) lines.push_back("stopped early: " + printable(early_stop["reason"].text()));
  if (const Value& overflowed = summary["overflowed_steps"]; !overflowed.is_null() && overflowed.integer() > 0) {
    lines.push_back(formatted("skipped {} of {} for an overflow in fp16; a few are normal while the loss scale settles",
                              with_commas(overflowed.integer()), counted(step - resumed_at, "step")));
  }
  if (const Value& bottleneck = summary["bottleneck"]; !bottleneck.is_null()) {
    lines.push_back("time: " + time_text(summary["time"]));
    lines.push_back(verdict_text(bottleneck));
  }
  for (const std::string& problem : summary["unusable_devices"].texts()) lines.push_back(problem);
  return lines;
}

}  // namespace flowrun::runtime
