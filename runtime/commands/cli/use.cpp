// `eval`, `predict` and `export`: a run's model put to use.
#include <unistd.h>
#include <flowrun/contracts/snapshot.hpp>

#include <algorithm>

#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "formats/text.hpp"
#include "runtime/base/console.hpp"
#include "runtime/base/progress.hpp"
#include "runtime/commands/cli/commands.hpp"
#include "runtime/commands/cli/signals.hpp"
#include "runtime/commands/export/onnx_export.hpp"
#include "runtime/commands/export/safetensors_export.hpp"
#include "runtime/commands/predict/cut_graph.hpp"
#include "runtime/commands/predict/prediction.hpp"
#include "runtime/commands/predict/stored_plan.hpp"
#include "runtime/commands/predict/stored_run.hpp"
#include "runtime/setup/node_table.hpp"
#include "runtime/setup/task.hpp"
#include "runtime/train/evaluation.hpp"

namespace flowrun::runtime {
namespace {

namespace fs = std::filesystem;

struct Opened {
  Document document;
  Record snapshot;

  explicit Opened(const Options& options)
      : document(options.overridden(stored_document(options.run))),
        snapshot(stored_snapshot(options.run, document, options.checkpoint)) {}

  std::int64_t step() const { return snapshot.attributes[&contract::Snapshot::report]["step"].integer(); }
};

bool comes_from(const Setting& setting, const std::string& flag) {
  return setting.origin.source == flag ||
         std::ranges::any_of(setting.items, [&](const Setting& item) { return comes_from(item, flag); });
}

void warn_of_idle_sets(const Options& options, const Document& cut) {
  for (const std::string& assignment : options.sets) {
    const std::string flag = "--set " + assignment;
    if (assignment.find(".own_normalization") != std::string::npos) continue;  // the cut has taken note of it
    if (comes_from(cut.vars, flag) || comes_from(cut.run, flag) || comes_from(cut.chains, flag)) continue;
    warn(formatted("{} has no effect, since `flowrun {}` does not run what it changes", flag, options.command));
  }
}

}  // namespace

int eval_command(const Options& options) {
  Opened run(options);
  const std::int64_t step = run.step();
  CutGraph cut = cut_for_evaluation(std::move(run.document), run.snapshot.attributes, options.chain);
  warn_of_idle_sets(options, cut.document);
  const Graph graph(std::move(cut.document));
  graph.devices().tell();
  StoredPlan plan(graph, cut, std::move(run.snapshot), options.run, options.trust);
  Stage& evaluator = plan.add_evaluator();
  const std::string& chain = graph.active(Role::evaluator)[0]->chain;
  note(formatted("{}: {}, with the weights of step {}, on {}", chain,
                 counted(plan.data().sampler.samples_per_epoch(), "sample"), with_commas(step),
                 graph.devices().text()));
  plan.assembly().findings().tell();

  const Cluster cluster;
  Engine engine(graph.budget().threads);
  Evaluation evaluation(engine, plan.data(), graph.budget(), evaluator, cluster);
  ReplicaPool replica_pool(engine, plan);
  plan.load(replica_pool);
  Value metrics;
  replica_pool.each([&](OpenReplica& replica) {
    Value own = evaluation.run(replica.number(), [&](Record& slice) { replica.evaluate(slice); }).value_or(Value());
    if (replica.leads()) metrics.entry(chain) = std::move(own);
  });
  std::vector<std::string> lines{
      formatted("step {}: {}", with_commas(step), metrics_text(metrics, plan.display().styles))};
  std::ranges::copy(loss_lines(plan.assembly()), std::back_inserter(lines));
  print_result(options,
               Value::table({{"step", step},
                             {"samples", evaluator.load.samples.load()},
                             {"metrics", metrics},
                             {"findings", plan.assembly().findings().list()}}),
               lines);
  return 0;
}

int predict_command(const Options& options) {
  for (const std::string& input : options.inputs) {
    if (!options.out) break;
    const fs::path source = fs::weakly_canonical(fs::absolute(input));
    const std::string out = (fs::weakly_canonical(fs::absolute(*options.out)) / "").string();
    if (fs::is_directory(source) ? out.starts_with((source / "").string())
                                 : out == (source.parent_path() / "").string()) {
      throw Refusal(
          formatted("the pictures would lie among the inputs, with {}\n  name a folder elsewhere with --out", input));
    }
  }
  Opened run(options);
  Document document = run.document;
  Catalog catalog(bind_run(document).plugin_path);
  const std::string text_key =
      display_of(find_task(run.snapshot.attributes[&contract::Snapshot::stream], catalog)).text;
  if (text_key.empty() && options.text) {
    throw Refusal("--text prints translations, and this model makes none\n  leave it out");
  }
  if (text_key.empty() && options.inputs.empty()) {
    throw Refusal("flowrun predict: INPUT is required\n  name files or folders after the run");
  }
  std::vector<std::string> inputs = options.inputs.empty() ? std::vector<std::string>{"-"} : options.inputs;
  std::ranges::replace(inputs, "-", "/dev/stdin");
  CutGraph cut = cut_for_prediction(std::move(run.document), run.snapshot.attributes, options.chain, inputs);
  warn_of_idle_sets(options, cut.document);
  const Graph graph(std::move(cut.document));
  graph.devices().tell();
  StoredPlan plan(graph, cut, std::move(run.snapshot), options.run, options.trust);
  Value settings =
      Value::table({{"raw", options.raw}, {"min_score", options.min_score ? Value(*options.min_score) : Value()}});
  if (options.out) settings.entry("pictures") = fs::absolute(*options.out).string();
  catch_stop_signals();
  std::int64_t failures = 0;
  bool of_lines = false;
  const auto emit = [&](const Value& line) {
    failures += line.contains("error") ? 1 : 0;
    of_lines = line.contains("line");
    if (!options.text) return print_line(printable(to_json(line)));
    if (line.contains("error")) {
      warn(formatted("{}:{}: {}", printable(line["file"].text()), line["line"].integer(), line["error"].text()));
    }
    // In a file or a pipe, the text is data, and stays as it is.
    const std::string text = line.contains(text_key) ? line[text_key].text() : "";
    print_line(::isatty(STDOUT_FILENO) == 1 ? printable(text) : text);
  };
  predict(plan, settings, emit, [] { return stop_signal() != 0; });
  if (failures > 0) note(formatted("{} could not be read", counted(failures, of_lines ? "line" : "file")));
  if (options.out) note("the pictures are in " + options.out->string());
  return stop_signal() != 0 ? stop_status() : failures > 0 ? 2 : 0;
}

int export_command(const Options& options) {
  Opened run(options);
  const fs::path file = options.out.value_or(fs::canonical(options.run).filename().string() + ".safetensors");
  Exported exported;
  if (file.extension() == ".onnx") {
    require_free(file);
    CutGraph cut = cut_for_onnx(std::move(run.document), run.snapshot.attributes, options.chain, options.inputs);
    warn_of_idle_sets(options, cut.document);
    const Graph graph(std::move(cut.document));
    StoredPlan plan(graph, cut, std::move(run.snapshot), options.run, options.trust);
    catch_stop_signals();  // so that no partial file is left
    try {
      exported = export_onnx(plan, !options.inputs.empty(), file, [] { return stop_signal() != 0; });
    } catch (const Error&) {
      if (stop_signal() == 0) throw;
      return stop_status();
    }
  } else if (file.extension() != ".safetensors") {
    throw Refusal(
        formatted("--out {}: an export is an ONNX or a safetensors file\n  end its name in .onnx or .safetensors",
                  file.string()));
  } else if (!options.inputs.empty()) {
    throw Refusal("--check-on is for an ONNX file\n  leave it out, or add --out FILE.onnx");
  } else {
    for (const std::string& assignment : options.sets) {
      if (!assignment.starts_with("run.plugin_path=")) {
        warn("--set " + assignment + " has no effect on a safetensors file");
      }
    }
    exported = export_safetensors(run.snapshot, options.chain, file);
  }
  print_result(options, exported.result, exported.lines);
  return 0;
}

}  // namespace flowrun::runtime
