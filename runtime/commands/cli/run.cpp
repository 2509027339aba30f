#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <flowrun/contracts/snapshot.hpp>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/base/console.hpp"
#include "runtime/base/progress.hpp"
#include "runtime/cluster/proxy.hpp"
#include "runtime/commands/cli/commands.hpp"
#include "runtime/commands/cli/resumption.hpp"
#include "runtime/commands/cli/signals.hpp"
#include "runtime/commands/cli/summary.hpp"
#include "runtime/commands/cli/watchdog.hpp"
#include "runtime/commands/report/reporter.hpp"
#include "runtime/graph/defaults.hpp"
#include "runtime/graph/wiring.hpp"
#include "runtime/setup/batching.hpp"
#include "runtime/setup/node_table.hpp"
#include "runtime/train/diagnosis/alarm.hpp"
#include "runtime/train/metrics_log.hpp"
#include "runtime/train/run_folder.hpp"

namespace flowrun::runtime {
namespace {

// What a run holds until the command ends, also after a failure.
struct OpenRun {
  PlannedRun planned;
  std::unique_ptr<Tracer> tracer;
  std::unique_ptr<RunFolder> folder;
  std::unique_ptr<Training> training;
};

// All processes call it. Until the checkpoint is read there is nothing to lose, so a signal ends them at once.
Training& start_training(OpenRun& run, const Cluster& cluster) {
  run.training = std::make_unique<Training>(*run.planned.plan, cluster, run.folder ? run.folder->path() : "");
  catch_stop_signals(cluster.leads());
  cluster.share(true);
  return *run.training;
}

// False if a read or a stage in Python hangs. What it uses must then stay, and only what has output to complete is
// closed.
bool close(std::unique_ptr<OpenRun> run) {
  if (!run->training || run->training->close()) return true;
  if (run->tracer) run->tracer->finish();
  TrainingPlan& plan = *run->planned.plan;
  for (const GraphNode* observer : plan.graph().active(Role::observer)) plan.assembly().remove(*observer);
  [[maybe_unused]] static const OpenRun* const kept = run.release();
  return false;
}

void announce(const TrainingPlan& plan, const RunFolder& folder, std::int64_t resumed_at) {
  const Budget& budget = plan.graph().budget();
  for (const DataPath& path : plan.assembly().paths()) {
    note(formatted("{}: {} {}", path.batcher().chain,
                   counted(path.sampler.samples_per_epoch(), path.is_generated() ? "generated sample" : "sample"),
                   batching_text(path)));
  }
  if (const auto classes = get_key(plan.data().stream, &contract::Stream::classes); !classes.empty()) {
    constexpr std::size_t most = 8;
    note(formatted("{}: {}{}", counted(std::ssize(classes), "class"),
                   join(std::span(classes).first(std::min(classes.size(), most))),
                   classes.size() > most ? ", ..." : ""));
  }
  note(formatted("{} {} on {}, with {}, {}",
                 resumed_at > 0 ? formatted("resuming after step {} in", with_commas(resumed_at)) : "training in",
                 folder.path().string(), plan.graph().devices().text(), counted(budget.replicas, "replica"),
                 budget.text()));
  plan.graph().devices().tell();
  if (plan.store() == nullptr) warn("the graph has no checkpointer, so this run saves nothing");
  if (const auto advice = advice_on_stopping(); advice && plan.store() != nullptr) note(*advice);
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

int train(const Options& options, OpenRun& run, const Cluster& cluster) {
  TrainingPlan& plan = *run.planned.plan;
  RunFolder& folder = *run.folder;
  if (plan.store() == nullptr && folder.has_checkpoints()) {
    throw Refusal(
        formatted("{} holds checkpoints, and the graph has no checkpointer to resume from them\n"
                  "  switch it on again; --fresh starts again in a new folder",
                  folder.path().string()));
  }
  plan.assembly().findings().restore(folder.read_summary()["findings"]);
  Training& training = start_training(run, cluster);
  const std::int64_t resumed_at = training.state().progress.step;
  if (resumed_at > plan.steps()) {
    throw Refusal(formatted(
        "{} is at step {}, past the new end at step {}\n  ask for at least that many, or start again with --fresh",
        folder.path().string(), resumed_at, plan.steps()));
  }
  if (const Value last = folder.read_summary(); options.stop_after && *options.stop_after <= resumed_at &&
                                                last["status"] == Value("stopped") &&
                                                last["step"] == Value(resumed_at) && !folder.is_changed()) {
    note(formatted("{} is at step {} already; it goes on without --stop-after", folder.path().string(), resumed_at));
    print_result(options, last, summary_lines(last, plan));
    return 0;
  }
  write_attachments(plan.attachments(), folder.path() / "attachments");
  announce(plan, folder, resumed_at);
  if (changes_validation(plan, folder)) {
    note("the validation has changed, so the best is chosen anew; the one so far is kept in checkpoints/former-best-*");
    training.forget_scores();
  }
  const auto summary_as = [&](const char* status) {
    Value summary = summarize(status, options, plan, training, folder);
    summary.entry("resumed_at") = resumed_at;
    return summary;
  };
  const auto update_summary = [&] {
    Value summary = summary_as("running");
    folder.update_summary(summary);
    return summary;
  };

  Reporter reporter(plan, folder.path());
  bool done = false;
  try {
    // The last line is written again if its evaluation is owed.
    MetricsLog log(folder.path(), resumed_at - (training.owes_evaluation() ? 1 : 0), training.unlogged());
    ProgressBar progress(training.state().progress, plan.display().styles);
    Alarm alarm(plan, training);
    bool first_report = true;
    const auto on_report = [&](const contract::Report& report, Record* snapshot) {
      // What a checkpoint does not hold must be as far on the disk as it is: the findings and the log.
      if (snapshot != nullptr || report.evaluation.size() > 0) update_summary();
      // The earlier run's summary may say that it is done.
      if (folder.is_changed()) folder.write_summary(summary_as("running"));
      if (std::exchange(first_report, false)) folder.accept_changes(resumed_at);
      log.append(report);
      if (const std::string unlogged = snapshot != nullptr ? log.sync() : ""; !unlogged.empty()) {
        set_key(snapshot->attributes, &contract::Snapshot::unlogged, unlogged);
      }
      progress.update(report);
      if (report.final) {
        done = report.step >= report.steps && !report.owed;
        return;
      }
      alarm.update();
      if (reporter.is_due()) reporter.refresh(update_summary());
    };
    if (!folder.is_changed()) update_summary();
    training.run({.stop_signal = stop_signal,
                  .stop_after = options.stop_after,
                  .on_report = on_report,
                  .on_slice = std::bind_front(&Reporter::show, &reporter),
                  .on_analysis = std::bind_front(&Reporter::show_analysis, &reporter),
                  .on_saved = std::bind_front(&RunFolder::update_mirror, &folder)});
    log.finish();
  } catch (const std::exception& error) {
    if (!folder.is_changed()) {
      Value summary = summary_as("failed");
      summary.entry("error") = error.what();
      folder.update_summary(summary);
      reporter.finish(summary);
    }
    throw;
  }

  const Value summary = summary_as(done ? "done" : "stopped");
  if (!folder.is_changed() || training.signal() == 0) folder.write_summary(summary);
  std::vector<std::string> lines = summary_lines(summary, plan);
  std::ranges::copy(loss_lines(plan.assembly()), std::back_inserter(lines));
  const std::string where = folder.path().string();
  const std::string next = options.fresh            ? formatted("; --out {} in place of --fresh resumes", where)
                           : training.signal() == 0 ? "; without --stop-after, the same command resumes"
                                                    : "; the same command resumes";
  const char* page = reporter.finish(summary) ? "; open report.html there" : "";
  folder.update_mirror();
  lines.push_back(plan.store() == nullptr ? formatted("no weights were saved; the metrics are in {}{}", where, page)
                                          : formatted("saved in {}{}{}", where, page, done ? "" : next));
  print_result(options, summary, lines);
  return done || training.signal() == 0 ? 0 : 128 + training.signal();
}

// What must be the same in all processes, beyond what makes the run.
Value with_common_settings(const Options& options, const TrainingPlan& plan) {
  Value table = plan.identity();
  table.entry("flowrun's version") = FLOWRUN_VERSION;
  table.entry("run.replicas") = plan.graph().budget().replicas;
  table.entry("--stop-after") = to_value(options.stop_after);
  table.entry(plan.trainer().id + " (parts)") = plan.cuts().parts;
  table.entry("the exchange") = plan.exchange();
  table.entry("run.images") = plan.graph().images();
  table.entry(plan.trainer().id + " (numerics)") = plan.numerics();
  return table;
}

// Other observers may let a run go on that has stopped early.
bool is_finished(const RunFolder& folder, const TrainingPlan& plan) {
  if (!folder.is_finished()) return false;
  const Value stop = folder.read_summary()["early_stop"];
  return stop.is_null() || stop["observers"] == Value(observers_hash(plan)) || !folder.has_checkpoints();
}

int run_in(const Cluster& cluster, const Options& options, OpenRun& run) {
  std::jthread watchdog = start_watchdog(false);
  run.planned = plan_run(options, cluster);
  const Graph& graph = *run.planned.graph;
  if (run.planned.plan == nullptr) {
    watchdog = start_watchdog(true);
    if (cluster.count() == 1) return run_data_only(options, graph);
    refuse(graph.document().origin, "the graph has no trainer, so there is nothing for several processes to share",
           "start it without a launcher");
  }
  graph.devices().require_the_named_gpus();
  TrainingPlan& plan = *run.planned.plan;
  cluster.require_same(with_common_settings(options, plan));
  if (const auto timeout = get_key(plan.exchange(), &contract::Exchange::timeout)) cluster.set_timeout(*timeout);
  const auto start_tracing = [&] {
    plan.assembly().trace_into((run.tracer = options.open_tracer(graph.budget().process)).get());
  };
  if (!cluster.leads()) {
    if (cluster.share(false)[0].flag()) {
      start_tracing();
      start_training(run, cluster).run({.stop_signal = stop_signal, .stop_after = options.stop_after});
    }
    return 0;
  }

  const Value record = Value::table({{"values", resolved_values(graph)},
                                     {"defaults", stage_defaults(graph)},
                                     {"classes", Value::list(plan.assembly().classes())}});
  run.folder = std::make_unique<RunFolder>(
      RunFolder::Request{graph.document().name, graph.document().to_toml(), plan.identity(), record, run.planned.folder,
                         options.fresh, options.resume, stop_signal, graph.run().mirror});
  const RunFolder& folder = *run.folder;
  folder.open_mirror();
  if (cluster.share(!is_finished(folder, plan))[0].flag()) {
    start_tracing();
    return train(options, run, cluster);
  }
  folder.update_mirror();
  const Value summary = folder.read_summary();
  note(formatted("{} is finished; {}--fresh trains again in a new folder", folder.path().string(),
                 summary["early_stop"].is_null() ? "" : "a later stop, as with more `patience`, lets it go on, and "));
  if (options.trace) warn("no step is left to trace");
  print_result(options, summary, summary_lines(summary, plan));
  return 0;
}

}  // namespace

// The first process speaks for all, unless it is gone.
int run_command(const Options& options) {
  quit_on_stop_signals();
  start_proxy();
  const Cluster cluster;
  set_console_silent(!cluster.leads());
  auto run = std::make_unique<OpenRun>();
  std::string failure;
  int status = 0;
  try {
    status = run_in(cluster, options, *run);
  } catch (const std::exception& error) {
    cluster.abort(error);
    note_lines(failure = failure_text(error));
    status = exit_status_of(error);
  }
  const bool can_unwind = close(std::move(run));
  set_console_silent(false);
  try {
    status = cluster.leave(status);
  } catch (const Error& error) {
    note_lines(failure.empty() ? failure_text(error) : failure);
    if (failure.empty()) status = exit_status_of(error);
  }
  if (can_unwind) return status;
  std::fflush(nullptr);
  std::_Exit(status);
}

}  // namespace flowrun::runtime
