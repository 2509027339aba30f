#include <algorithm>
#include <format>

#include "formats/text.hpp"
#include "runtime/cli/commands.hpp"
#include "runtime/cli/signals.hpp"
#include "runtime/engine/training.hpp"
#include "runtime/graph/wiring.hpp"
#include "runtime/loader/locations.hpp"
#include "runtime/observe/bottleneck.hpp"
#include "runtime/observe/console.hpp"
#include "runtime/observe/memory.hpp"
#include "runtime/observe/metrics_log.hpp"
#include "runtime/observe/progress.hpp"
#include "runtime/observe/run_folder.hpp"
#include "runtime/plan/batching.hpp"

namespace flowrun::runtime {
namespace {

Value summarize(const char* status, const Options& options, TrainingPlan& plan, const Training& training,
                const RunFolder& folder) {
  const Value& report = training.report();
  const TrainingTimes& times = training.times();
  Value nodes = Value::list();
  for (const DataPath& path : plan.assembly().paths()) {
    const Value table = node_table(path);
    for (const Value& node : table.items()) nodes.append(node);
  }
  const Budget& budget = plan.graph().budget();
  return Value::table(
      {{"format", run_format},
       {"status", status},
       {"folder", std::filesystem::absolute(folder.path()).lexically_normal().string()},
       {"overrides", Value::list(options.overrides())},
       {"step", report["step"]},
       {"steps", plan.steps()},
       {"samples", report["samples"]},
       {"seconds", times.waiting + times.training + times.evaluating},
       {"samples_per_second", times.samples > 0 ? double(times.samples) / (times.waiting + times.training) : 0.0},
       {"tokens_per_second",
        times.tokens > 0 ? Value(double(times.tokens) / (times.waiting + times.training)) : Value()},
       {"peak_memory_bytes", peak_memory_bytes()},
       {"devices", plan.graph().devices().list()},
       {"images", plan.graph().images()},
       {"numerics", plan.numerics()},
       {"pretrained", plan.assembly().stream(plan.trainer())["pretrained"]},
       {"threads", budget.threads},
       {"replicas", budget.replicas},
       {"processes", budget.processes},
       {"metrics", report["metrics"]},
       {"best", report["best"]},
       {"bottleneck", find_bottleneck(plan, times)},
       {"gradient_bytes_per_step", report["train"].contains("gradient_bytes") ? report["train"]["gradient_bytes"] : 0},
       {"nodes", nodes},
       {"findings", plan.assembly().findings().list()}});
}

std::vector<std::string> result_lines(const Value& summary) {
  const std::int64_t resumed_at = summary["resumed_at"].integer();
  const std::int64_t step = summary["step"].integer();
  std::string headline = summary["status"] == Value("done") ? counted(step, "step")
                                                            : std::format("stopped after {} of {}", with_commas(step),
                                                                          counted(summary["steps"].integer(), "step"));
  const auto gpus = std::int64_t(summary["devices"].size());
  headline += std::format(", {}{} in {} on {}{}", counted(summary["samples"].integer(), "sample"),
                          resumed_at > 0 ? ", the last " + counted(step - resumed_at, "step") : "",
                          duration_text(summary["seconds"].real()), gpus > 0 ? counted(gpus, "GPU") + " and " : "",
                          counted(summary["threads"].integer(), "CPU thread"));
  if (summary["processes"].integer() > 1) {
    headline += std::format(" in each of {} processes", summary["processes"].integer());
  }
  if (const Value& rate = summary["tokens_per_second"]; !rate.is_null()) {
    headline += std::format(", {} tokens/s", with_commas(std::llround(rate.real())));
  }
  if (summary["metrics"].size() > 0) headline += "; " + metrics_text(summary["metrics"]);
  if (!summary["best"].is_null()) headline += ", best at step " + with_commas(summary["best"]["step"].integer());
  std::vector<std::string> lines{headline};
  if (const Value& bottleneck = summary["bottleneck"]; !bottleneck.is_null()) {
    lines.push_back(std::format("bottleneck: {}, {}", bottleneck["node"].text(), bottleneck["advice"].text()));
  }
  return lines;
}

void announce(const TrainingPlan& plan, const RunFolder& folder, std::int64_t resumed_at) {
  const Budget& budget = plan.graph().budget();
  for (const DataPath& path : plan.assembly().paths()) {
    const bool generated = std::ranges::any_of(path.readers, [&](const PathReader& reader) {
      return std::ranges::any_of(path.nodes[reader.node].node->parameters.items(), [](const Value& value) {
        return value.type() == Value::Type::text && value.text().starts_with(demo_prefix);
      });
    });
    note(std::format("{}: {} {}", path.batcher().chain,
                     counted(path.planner.samples_per_epoch(), generated ? "generated sample" : "sample"),
                     batching_text(path)));
  }
  if (const std::vector<std::string> classes = plan.data().stream["classes"].texts(); !classes.empty()) {
    constexpr std::size_t most = 8;
    note(std::format("{}: {}{}", counted(std::ssize(classes), "class"),
                     join(std::span(classes).first(std::min(classes.size(), most))),
                     classes.size() > most ? ", ..." : ""));
  }
  note(std::format("{} {} on {}, with {}, {}",
                   resumed_at > 0 ? std::format("resuming after step {} in", with_commas(resumed_at)) : "training in",
                   folder.path().string(), plan.graph().devices().text(), counted(budget.replicas, "replica"),
                   budget.text()));
  if (plan.store() == nullptr) warn("the graph has no checkpointer, so this run saves nothing");
}

bool changes_validation(const TrainingPlan& plan, const RunFolder& folder) {
  for (const TrainingPlan::Validation& validation : plan.validations()) {
    for (const GraphNode* node : ancestry(*validation.evaluator)) {
      const auto concerns_node = [&](const std::string& change) {
        return change.starts_with(node->id + ".") || change.starts_with(node->id + " ");
      };
      if (std::ranges::any_of(folder.changes(), concerns_node)) return true;
    }
  }
  return false;
}

int train(const Options& options, TrainingPlan& plan, const Cluster& cluster, RunFolder& folder) {
  if (plan.store() == nullptr && folder.has_checkpoints()) {
    throw Refusal(
        std::format("{} holds checkpoints, and the graph has no checkpointer to resume from them\n"
                    "  switch it on again; --fresh starts again in a new folder",
                    folder.path().string()));
  }
  plan.assembly().findings().restore(folder.read_summary()["findings"]);
  Training training(plan, cluster, folder.path());
  const std::int64_t resumed_at = training.report()["step"].integer();
  if (resumed_at > plan.steps()) {
    throw Refusal(std::format(
        "{} is at step {}, past the new end at step {}\n  ask for at least that many, or start again with --fresh",
        folder.path().string(), resumed_at, plan.steps()));
  }
  write_attachments(plan.attachments(), folder.path() / "attachments");
  announce(plan, folder, resumed_at);
  if (changes_validation(plan, folder)) {
    note("the validation has changed, so the best is chosen anew; the one so far is kept in checkpoints/former-best-*");
    training.forget_scores();
  }
  const auto write_summary = [&](const char* status, const char* error = nullptr) {
    Value summary = summarize(status, options, plan, training, folder);
    summary.entry("resumed_at") = resumed_at;
    if (error != nullptr) summary.entry("error") = error;
    folder.write_summary(summary);
    return summary;
  };

  try {
    // The last line is written again if its evaluation is owed.
    MetricsLog log(folder.path(), resumed_at - (training.owes_evaluation() ? 1 : 0));
    Progress progress(training.report());
    bool first_report = true;
    if (!folder.is_changed()) write_summary("running");
    training.run({.stop_signal = stop_signal,
                  .stop_after = options.stop_after,
                  .on_report = [&](const Value& report, bool saved) {
                    // What a checkpoint does not hold must be as far on the disk as it is: the findings and the log.
                    if (folder.is_changed() || saved || report["evaluation"].size() > 0) write_summary("running");
                    if (std::exchange(first_report, false)) folder.accept_changes(resumed_at);
                    log.append(report);
                    if (saved) log.sync();
                    progress.update(report);
                  }});
  } catch (const std::exception& error) {
    try {
      if (!folder.is_changed()) write_summary("failed", error.what());
    } catch (const std::exception& second) {
      warn(second.what());
    }
    throw;
  }

  const bool done = training.report()["step"].integer() >= plan.steps();
  const Value summary = write_summary(done ? "done" : "stopped");
  std::vector<std::string> lines = result_lines(summary);
  std::ranges::copy(loss_lines(plan.assembly()), std::back_inserter(lines));
  const std::string where = folder.path().string();
  const std::string next =
      options.fresh ? std::format("; --out {} in place of --fresh resumes", where) : "; the same command resumes";
  lines.push_back(plan.store() == nullptr ? "no weights were saved; the metrics are in " + where
                                          : "saved in " + where + (done ? "" : next));
  print_result(options, summary, lines);
  return done || training.signal() == 0 ? 0 : 128 + training.signal();
}

// What must be the same in all processes, beyond what makes the run.
Value with_common_settings(const Options& options, const TrainingPlan& plan) {
  Value table = plan.identity();
  table.entry("flowrun's version") = version();
  table.entry("run.replicas") = plan.graph().budget().replicas;
  table.entry("--stop-after") = options.stop_after ? Value(*options.stop_after) : Value();
  table.entry(plan.trainer().id + " (parts)") = plan.parts();
  table.entry("the exchange") = plan.exchange();
  table.entry("run.images") = plan.graph().images();
  table.entry(plan.trainer().id + " (numerics)") = plan.numerics();
  return table;
}

int run_in(const Cluster& cluster, const Options& options) {
  const Graph graph(options.document(), false, cluster.placement());
  if (graph.active(Role::trainer).empty()) {
    if (cluster.count() == 1) return run_data_only(options, graph);
    refuse(graph.document().origin, "the graph has no trainer, so there is nothing for several processes to share",
           "start it without a launcher");
  }
  TrainingPlan plan(graph);
  cluster.require_same(with_common_settings(options, plan));
  if (const Value& timeout = plan.exchange()["timeout"]; !timeout.is_null()) cluster.set_timeout(timeout.real());
  catch_stop_signals(cluster.leads());
  if (!cluster.leads()) {
    if (cluster.share(false)[0].flag()) {
      Training(plan, cluster, {}).run({.stop_signal = stop_signal, .stop_after = options.stop_after});
    }
    return 0;
  }

  RunFolder folder(
      {graph.document().name, graph.document().to_toml(), plan.identity(), options.out, options.fresh, options.resume});
  if (cluster.share(!folder.is_finished())[0].flag()) return train(options, plan, cluster, folder);
  const Value summary = folder.read_summary();
  note(std::format("{} is finished; --fresh trains again in a new folder", folder.path().string()));
  print_result(options, summary, result_lines(summary));
  return 0;
}

}  // namespace

// The first process speaks for all, unless it is gone.
int run_command(const Options& options) {
  const Cluster cluster;
  set_console_silent(!cluster.leads());
  std::string failure;
  int status = 0;
  try {
    status = run_in(cluster, options);
  } catch (const std::exception& error) {
    cluster.abort(error);
    note(failure = error.what());
    status = exit_status_of(error);
  }
  set_console_silent(false);
  try {
    return cluster.leave(status);
  } catch (const Error&) {
    if (failure.empty()) throw;
    note(failure);
    return status;
  }
}

}  // namespace flowrun::runtime
