#include "runtime/commands/cli/flags.hpp"

#include "formats/text.hpp"
#include "runtime/base/locations.hpp"

namespace flowrun::runtime {
namespace {

constexpr const char* fetch_first = "fetch it first, as with `aws s3 sync`";

std::function<std::string(const std::string&)> on_disk(const std::string& remedy) {
  return
      [remedy](const std::string& path) { return storage::is_remote(path) ? "it must be on a disk; " + remedy : ""; };
}

void add_json(CLI::App& command, Options& options) {
  command.add_flag("--json", options.json, "Print the result as JSON");
}

void add_overrides(CLI::App& command, Options& options) {
  command.add_option("--set", options.sets, "Set a variable, a setting, a parameter or a node")
      ->type_name("PATH=VALUE")
      ->allow_extra_args(false);
  // The last one counts, so that a remedy can be added to any command.
  command.add_option("--threads", options.threads, "Cores to use")->type_name("N")->take_last();
  command.add_option("--replicas", options.replicas, "Copies of the trainer, in all")->type_name("N")->take_last();
  command.add_option("--devices", options.devices, "auto, cpu, cuda, or a list such as cuda:0,cuda:2")->take_last();
}

CLI::App& add_graph_command(CLI::App& app, Options& options, const std::string& name, const std::string& summary) {
  CLI::App& command = *app.add_subcommand(name, summary);
  command.add_option("GRAPH", options.graph, "A TOML file, or builtin:NAME")->required()->check(on_disk(fetch_first));
  add_overrides(command, options);
  return command;
}

CLI::App& add_run_command(CLI::App& app, Options& options, const std::string& name, const std::string& summary) {
  CLI::App& command = *app.add_subcommand(name, summary);
  command.add_option("RUN", options.run, "A run folder")->required()->check(on_disk(fetch_first));
  command.add_option("--checkpoint", options.checkpoint, "best, last, or a step")->capture_default_str();
  command.add_option("--chain", options.chain, "The validation chain to go by; by default the first");
  command.add_flag("--trust", options.trust,
                   "Execute the run's copy of its model's code, although it was trained elsewhere");
  add_overrides(command, options);
  add_json(command, options);
  return command;
}

CLI::App& add_data_command(CLI::App& app, Options& options, const std::string& name, const std::string& summary) {
  CLI::App& command = add_graph_command(app, options, name, summary);
  command.add_option("--chain", options.chain, "The chain to run; by default the trainer's");
  add_json(command, options);
  return command;
}

CLI::Option* add_out(CLI::App& command, Options& options, const std::string& type, const std::string& help) {
  return command
      .add_option_function<std::string>(
          "--out", [&](const std::string& path) { options.out = expand_home(path); }, help)
      ->check(on_disk("copy it to a bucket afterwards; for a run, run.mirror copies it as it goes"))
      ->type_name(type);
}

CLI::Validator above_zero() {
  return {[](const std::string& text) {
            return parse_number(text).value_or(0) > 0 ? "" : text + " is not a number above 0";
          },
          ""};
}

void add_trace(CLI::App& command, Options& options) {
  command.add_option("--trace", options.trace, "Write what each thread does when, for Perfetto")->type_name("FILE");
}

void add_diagnosis_commands(CLI::App& app, Options& options) {
  CLI::App& profile =
      add_graph_command(app, options, "profile", "Find the bottleneck, and predict the speed on more devices");
  profile.add_option("--seconds", options.seconds, "For all its trials together; 15 by default")->check(above_zero());
  profile.add_option("--cores", options.cores, "Predict for a machine with that many")
      ->type_name("N")
      ->check(above_zero());
  profile.add_option("--device-rate", options.device_rate, "Predict for devices that each train that many samples/s")
      ->type_name("RATE")
      ->check(above_zero());
  profile.add_option("--link", options.link, "Predict for such a link between them, as \"25 Gbit/s\" or \"12 GB/s\"")
      ->type_name("RATE");
  add_trace(profile, options);
  add_json(profile, options);

  CLI::App& report = *app.add_subcommand("report", "Write the page of a run, or one that compares several");
  report.add_option("RUN", options.runs, "Run folders")->required()->check(on_disk(fetch_first));
  add_out(report, options, "FILE", "The page; by default report.html");
  add_json(report, options);
}

void add_input_commands(CLI::App& app, Options& options) {
  CLI::App& init = *app.add_subcommand("init", "Recognise a data set, and write a graph for it");
  init.add_option("FOLDER", options.init.folder, "The data set")->required();
  add_out(init, options, "FILE", "The new graph; by default named after the folder");
  init.add_option("--format", options.init.format,
                  "voc, coco, yolo, labelme, mask, csv, folder, mat, text, parquet or pack, if it holds several");
  init.add_option("--train", options.init.train, "The split to train on")->type_name("NAME");
  init.add_option("--val", options.init.val, "The split to validate on")->type_name("NAME");
  init.add_option("--holdout", options.init.holdout, "If there is none, the share to hold out; 0.2 by default")
      ->type_name("SHARE")
      ->check(above_zero() & CLI::Range(0.0, 0.9));
  init.add_option("--languages", options.init.languages, "Of parallel text, as its files are named")
      ->type_name("SOURCE,TARGET")
      ->delimiter(',')
      ->expected(2);
  init.add_option("--set", options.init.keys, "Set a key of both readers")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  init.add_option("--model", options.init.model,
                  "A built-in model or backbone, timm:NAME, torchvision:NAME, hf:OWNER/NAME or FILE.py:FUNCTION");
  init.add_option("--devices", options.devices, "Choose and time the model for these: auto, cpu, cuda, or a list");
  init.add_option("--threads", options.threads, "Time the model on that many cores")->type_name("N");
  init.add_flag("--no-timing", options.init.no_timing, "Take no steps to estimate the run's time");
  add_json(init, options);

  CLI::App& check = add_graph_command(app, options, "check", "Check the graph and every sample, and list all faults");
  check.add_option("--chain", options.chain, "The chain whose samples to look at; by default all");
  add_json(check, options);
}

void add_plugin_commands(CLI::App& app, Options& options) {
  CLI::App& stages = *app.add_subcommand("stages", "List the stages, or describe or verify one");
  CLI::Option* name = stages.add_option("NAME", options.stage, "A stage, or the path of its library");
  add_json(stages, options);
  stages.add_flag("--markdown", options.markdown, "Print the reference page")->excludes("--json");
  stages.add_flag("--json-schema", options.json_schema, "Print a JSON Schema of graph files, for editors")
      ->excludes("--json", "--markdown")
      ->excludes(name);
  CLI::Option* verify =
      stages.add_flag("--verify", options.verify, "Check its schema, determinism, thread safety and state")
          ->needs(name)
          ->excludes("--markdown");
  stages.add_option("--set", options.sets, "Set one of its parameters for that")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false)
      ->needs(verify);

  CLI::App& project =
      *app.add_subcommand("new-stage", "Start a plugin: a project that builds, tests and trains as it is");
  project.add_option("NAME", options.stage, "The stage's name")->required();
  project.add_option("--kind", options.kind, "`pixels` is an augmenter that edits pixels, and `c` one in plain C")
      ->capture_default_str()
      ->check(CLI::IsMember({"augmenter", "pixels", "reader", "model", "c", "python"}));
  add_out(project, options, "FOLDER", "Where to write it; by default NAME");
  add_json(project, options);
}

}  // namespace

void add_commands(CLI::App& app, Options& options) {
  CLI::App& run =
      add_graph_command(app, options, "run", "Train; the same command again resumes. The word `run` may be left out");
  add_out(run, options, "FOLDER", "The run folder; by default runs/GRAPH-HASH");
  run.add_option("--stop-after", options.stop_after, "Save and stop after this step, leaving the schedule alone")
      ->type_name("STEP")
      ->check(above_zero());
  CLI::Option* fresh = run.add_flag("--fresh", options.fresh, "Start again, in a new numbered folder");
  run.add_flag("--resume", options.resume, "Continue the run in --out although the graph or the data differs")
      ->excludes(fresh);
  add_trace(run, options);
  add_json(run, options);
  add_input_commands(app, options);
  add_diagnosis_commands(app, options);

  add_run_command(app, options, "eval", "Measure a run's model on its validation chain");
  CLI::App& predict =
      add_run_command(app, options, "predict", "Apply a run's model to files, and print a JSON line for each");
  predict.add_option("INPUT", options.inputs,
                     "Files, and folders to search. For a translator, - or none is standard input");
  predict.add_flag("--text", options.text, "Print the translations alone, one for each line")->excludes("--json");
  add_out(predict, options, "FOLDER", "Also draw each image with its predictions there");
  predict
      .add_option("--min-score", options.min_score,
                  "Leave out what scores less, also in pictures; for boxes 0.3 by default, and 0 gives all")
      ->check(CLI::Range(0.0, 1.0));
  predict.add_flag("--raw", options.raw, "Add the model's own outputs, such as its logits")->excludes("--text");
  CLI::App& exporting = add_run_command(app, options, "export",
                                        "Write a run's model as ONNX, or its weights, with classes and preprocessing");
  add_out(exporting, options, "FILE", "A new .onnx or .safetensors file; by default the latter, named after the run");
  exporting.add_option("--check-on", options.inputs, "Check an ONNX file on the first five of these inputs too")
      ->type_name("FILE");

  CLI::App& dump = add_data_command(app, options, "dump", "Write the first batches as safetensors files");
  dump.add_option("--batches", options.batches, "How many")->capture_default_str()->check(above_zero());
  add_out(dump, options, "FOLDER", "Where to write them")->required();

  CLI::App& bench = add_data_command(app, options, "bench", "Time the data path alone, up to finished batches");
  bench.add_option("--seconds", options.seconds, "For how long; 5 by default")->check(above_zero());
  bench.add_flag("--progress", options.progress, "Print the samples and seconds so far, as lines of JSON");
  add_trace(bench, options);

  CLI::Option* trainer =
      bench.add_flag("--trainer", options.trainer, "Time the trainer too, fed by that path")->excludes("--chain");
  bench
      .add_flag("--same-batch", options.same_batch,
                "Feed it one batch again and again, to see its speed if it never waited")
      ->needs(trainer);

  CLI::App& parity =
      add_graph_command(app, options, "parity", "Run the same steps in two set-ups, and show where they first differ");
  parity.add_option("--against", options.against, "What the second set-up changes, written as for --set")
      ->type_name("PATH=VALUE")
      ->allow_extra_args(false)
      ->required();
  parity.add_option("--steps", options.steps, "How many")->capture_default_str()->check(above_zero());
  parity.add_option("--tolerance", options.tolerance, "Allow this many times what rounding usually explains")
      ->type_name("FACTOR")
      ->capture_default_str()
      ->check(above_zero());
  add_json(parity, options);

  CLI::App& preview = add_data_command(app, options, "preview", "Draw augmented samples with their labels into a PNG");
  preview.add_option("--count", options.count, "How many samples")->capture_default_str()->check(CLI::Range(1, 400));
  add_out(preview, options, "FILE", "The picture; by default preview.png");

  CLI::App& pack = add_graph_command(app, options, "pack", "Pack what the readers give into a few large indexed files");
  add_out(pack, options, "FOLDER", "Where to write them; it must be new or empty")->required();
  pack.add_option("--chain", options.chain, "The chain whose readers to pack; by default all");
  pack.add_option("--shard-size", options.shard_size, "The most for one file")
      ->type_name("SIZE")
      ->capture_default_str();
  add_json(pack, options);

  add_plugin_commands(app, options);

  CLI::App& draw = add_graph_command(app, options, "draw", "Print the graph as DOT or Mermaid");
  add_json(draw, options);
  draw.add_option("--format", options.format)->capture_default_str()->check(CLI::IsMember({"dot", "mermaid"}));

  CLI::App& completion = *app.add_subcommand("completion", "Print the script that lets a shell complete commands");
  completion.add_option("SHELL", options.shell)->check(CLI::IsMember({"bash", "zsh", "fish"}));
  completion.add_option("--line", options.line, "For that script: print the words that can end this line");
  completion.require_option(1, 1);
}

}  // namespace flowrun::runtime
