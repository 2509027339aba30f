// `flowrun stages`, and the reference page that is made from the same schemas.
#include <flowrun/object_store.h>
#include <flowrun/task.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "formats/text.hpp"
#include "runtime/base/console.hpp"
#include "runtime/commands/cli/commands.hpp"
#include "runtime/commands/verify/verification.hpp"
#include "runtime/graph/json_schema.hpp"
#include "runtime/graph/own_keys.hpp"
#include "runtime/plugin/parameters/binder.hpp"
#include "runtime/plugin/parameters/toml.hpp"

namespace flowrun::runtime {
namespace {

using Lines = std::vector<std::string>;

struct StageKind {
  const char* ability;
  const char* heading;
};

constexpr std::array<StageKind, 18> stage_kinds{{{FLOWRUN_READER, "Readers"},
                                                 {FLOWRUN_TRANSFORM, "Decoders and augmenters"},
                                                 {FLOWRUN_PARTNERS, "Augmenters that take partners"},
                                                 {FLOWRUN_PAIR_TRANSFORM, "Augmenters of pairs"},
                                                 {FLOWRUN_BATCHER, "Batchers"},
                                                 {FLOWRUN_BATCH_TRANSFORM, "Stages on whole batches"},
                                                 {FLOWRUN_TRAINER, "Trainers"},
                                                 {FLOWRUN_MODEL, "Models"},
                                                 {FLOWRUN_TASK, "Tasks"},
                                                 {FLOWRUN_COLLECTIVE, "Exchange between replicas"},
                                                 {FLOWRUN_PROCESSES, "Processes"},
                                                 {FLOWRUN_ACCELERATOR, "Devices"},
                                                 {FLOWRUN_OBJECT_STORE, "Remote storage"},
                                                 {FLOWRUN_EVALUATOR, "Evaluators"},
                                                 {FLOWRUN_OBSERVER, "Observers"},
                                                 {FLOWRUN_INTERPRETER, "Predictions"},
                                                 {FLOWRUN_GENERATOR, "Generated data"},
                                                 {FLOWRUN_PAINTER, "Pictures"}}};

struct Row {
  std::string name;
  std::string fallback;
  std::string accepts;
  std::string doc;
};

void add_rows(const Value& declarations, const std::string& prefix, std::vector<Row>& rows) {
  for (const Value& declaration : declarations.items()) {
    const std::string name = prefix + declaration["name"].text();
    if (declaration["type"].text() == "table") {
      add_rows(declaration["parameters"], name + ".", rows);
      continue;
    }
    const Value& fallback = declaration["default"];
    const std::string only =
        declaration.contains("only_for") ? " For " + join(declaration["only_for"].texts(), " and ") + "." : "";
    rows.push_back({name,
                    declaration["required"].flag() ? "required"
                    : fallback.is_null()           ? ""
                                                   : to_toml(Setting::of(fallback, {})),
                    expectation(declaration), declaration["doc"].text() + only});
  }
}

void add_parameters(const Value& declarations, bool markdown, Lines& lines) {
  std::vector<Row> rows;
  add_rows(declarations, "", rows);
  if (rows.empty()) return;
  lines.emplace_back();
  if (markdown) lines.insert(lines.end(), {"| key | default | takes | |", "|---|---|---|---|"});
  for (const auto& [name, fallback, accepts, doc] : rows) {
    const bool is_value = !fallback.empty() && fallback != "required";
    if (markdown) {
      lines.push_back(
          formatted("| `{}` | {} | {} | {} |", name, is_value ? "`" + fallback + "`" : fallback, accepts, doc));
    } else {
      lines.push_back(formatted("  {}{}  ({}{})\n      {}", name, is_value ? " = " + fallback : "",
                                fallback == "required" ? "required; " : "", accepts, doc));
    }
  }
}

std::string summary_of(const Plugin& plugin) {
  const Value& summary = plugin.schema()["summary"];
  return summary.is_null() ? "" : summary.text();
}

std::string fields_of(const Plugin& plugin) {
  const Value& schema = plugin.schema();
  Lines needed = schema["needs"].texts();
  std::ranges::copy(schema["reads"].texts(), std::back_inserter(needed));
  if (const auto image = std::ranges::find(needed, "image");
      image != needed.end() && std::ranges::count(needed, "raster") > 0) {
    *image = "image or raster";
    std::erase(needed, "raster");
  }
  std::string text;
  if (!needed.empty()) text += formatted(" Needs {}.", join(needed));
  if (schema["makes"].size() > 0) text += formatted(" Makes {}.", join(schema["makes"].keys()));
  return text;
}

Value as_json(const Plugin& plugin) {
  Value entry = Value::table({{"name", plugin.name()}, {"file", plugin.file().string()}, {"abilities", Value::list()}});
  for (const StageKind& kind : stage_kinds) {
    if (plugin.has(kind.ability)) entry.entry("abilities").append(kind.ability);
  }
  for (const std::string& key : plugin.schema().keys()) entry.entry(key) = plugin.schema()[key];
  return entry;
}

Lines describe(const Plugin& plugin) {
  Lines lines{formatted("{}: {}{}", plugin.name(), summary_of(plugin), fields_of(plugin))};
  add_parameters(plugin.schema()["parameters"], false, lines);
  if (plugin.has(FLOWRUN_READER)) add_parameters(declarations_of<ReaderKeys>(), false, lines);
  const bool is_on_batches = works_on_batches(plugin);
  lines.emplace_back(
      is_on_batches ? "\nIt works on whole batches, after a batcher. It also takes name, enabled, from and concurrency."
                    : "\nEvery node also takes name, enabled, from, shares, queue and concurrency.");
  if (!plugin.has(FLOWRUN_READER) && keys_of_its_kind(plugin).size() > 0) {
    lines.push_back(formatted("{} also takes skip_first, skip_last, only_first and only_last, as in \"10 epochs\".",
                              is_on_batches ? "It" : "An augmenter"));
  }
  return split(join(lines, "\n"), '\n');
}

Lines reference_head() {
  Lines lines{
      "# Stage reference",
      "",
      "Generated by `flowrun stages --markdown`. [The graph file](graph-file.md) explains how values are written.",
      "An augmenter that needs an image and only moves its pixels [takes a raster too](rasters.md#augmenting).",
      "",
      "## `[run]`"};
  add_parameters(declarations_of<RunKeys>(), true, lines);
  lines.insert(lines.end(), {"", "## Every node"});
  add_parameters(declarations_of<NodeKeys>(), true, lines);
  lines.insert(lines.end(), {"", "## Every reader"});
  add_parameters(declarations_of<ReaderKeys>(), true, lines);
  lines.insert(lines.end(), {"", "## Every augmenter"});
  add_parameters(declarations_of<SpanKeys>(), true, lines);
  return lines;
}

Lines list(const std::vector<const Plugin*>& plugins, bool markdown) {
  Lines lines = markdown ? reference_head() : Lines{"`flowrun stages NAME` describes one."};
  for (const StageKind& kind : stage_kinds) {
    bool first = true;
    for (const Plugin* plugin : plugins) {
      if (!plugin->has(kind.ability)) continue;
      if (std::string_view(kind.ability) == FLOWRUN_TRANSFORM && plugin->has(FLOWRUN_PARTNERS)) continue;
      if (std::exchange(first, false)) {
        lines.insert(lines.end(), {"", std::string(markdown ? "## " : "") + kind.heading});
      }
      const std::string summary = summary_of(*plugin);
      if (markdown) {
        lines.insert(lines.end(), {"", "### " + plugin->name(), "", summary + fields_of(*plugin)});
        add_parameters(plugin->schema()["parameters"], true, lines);
      } else {
        const std::size_t first_sentence = std::min(summary.find(". "), summary.size()) + 1;
        lines.push_back(formatted("  {:<20}{}", plugin->name() + " ", summary.substr(0, first_sentence)));
      }
    }
  }
  return split(join(lines, "\n"), '\n');
}

Lines verification_lines(const Value& result) {
  Lines lines{formatted("{} {}{}", result["name"].text(), result["passed"].flag() ? "passes" : "FAILS",
                        result["data"].is_null() ? "" : ", on " + result["data"].text())};
  for (const Value& check : result["checks"].items()) {
    const std::string message = join(lines_of(check["message"].text()), formatted("\n{:24}", ""));
    lines.push_back(formatted("  {:<13}{:<9}{}", check["check"].text(), check["status"].text(), message));
  }
  return lines;
}

}  // namespace

int stages_command(const Options& options) {
  const PluginReference reference(options.stage);
  if (options.verify) {
    const Value result = verify({reference.name, reference.folders, options.sets});
    print_result(options, result, verification_lines(result));
    return result["passed"].flag() ? 0 : 1;
  }
  Catalog catalog(reference.folders);
  if (!options.stage.empty()) {
    const Plugin& plugin = catalog.load(reference.name);
    print_result(options, as_json(plugin), options.markdown ? list({&plugin}, true) : describe(plugin));
    return 0;
  }
  std::vector<const Plugin*> plugins;
  Value json = Value::list();
  for (const std::string& name : catalog.names()) {
    try {
      json.append(as_json(*plugins.emplace_back(&catalog.load(name))));
    } catch (const Refusal& refusal) {
      warn(refusal.what());
    }
  }
  if (options.json_schema) {
    print_line(to_json(graph_json_schema(plugins)));
  } else {
    print_result(options, json, list(plugins, options.markdown));
  }
  return 0;
}

}  // namespace flowrun::runtime
