#include "runtime/commands/init/draft.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/base/console.hpp"
#include "runtime/commands/init/rehearsal.hpp"
#include "runtime/graph/override.hpp"
#include "runtime/plugin/parameters/toml.hpp"
#include "runtime/plugin/parameters/variables.hpp"

namespace flowrun::runtime {
namespace {

Origin init_origin() { return {"flowrun init", 0, std::filesystem::current_path()}; }

struct Task {
  const char* name;
  std::vector<const char*> fields;
};

Task task_for(const Value& fields) {
  static const std::array<Task, 4> tasks{{{"detector", {"encoded", "boxes", "labels"}},
                                          {"classifier", {"encoded", "labels"}},
                                          {"translator", {"source", "target"}},
                                          {"regressor", {"input", "targets"}}}};
  for (const Task& task : tasks) {
    if (std::ranges::all_of(task.fields, [&](const char* name) { return fields.contains(name); })) return task;
  }
  throw Refusal(
      formatted("the samples have the fields {}, which no shipped model takes\n  a model needs images with labels or "
                "boxes, arrays with targets, or sentence pairs",
                join(fields.keys())));
}

Value stream_of_reader(Document document, const Setting& reader) {
  Setting chain{.kind = Setting::Kind::list, .key = "train", .origin = document.origin};
  chain.items = {reader, Setting::of(Value::table({{"stage", "batcher"}, {"size", 1}}), document.origin)};
  document.chains.put(chain);
  apply_assignment(document, "run.devices=cpu", "flowrun init");
  const Graph graph(std::move(document), true);
  Findings findings;
  findings.keeps_refusals = true;
  graph.catalog().check = &findings;
  Assembly assembly(graph, {});
  const Silence silence;  // the whole graph's set-up says the same
  assembly.add(*graph.nodes()[0], {}, Value::table());
  return assembly.stream(*graph.nodes()[0]);
}

std::string flaw_in(const Findings& findings, std::int64_t samples) {
  std::int64_t unpaired = 0;
  const Value all = findings.list();
  for (const Value& finding : all.items()) {
    if (finding["action"] == Value("refused")) {
      if (finding["file"] == Value(init_origin().source)) return finding["message"].text();
      const std::int64_t line = finding["line"].integer();
      return formatted("{}{}: {}", printable(finding["file"].text()), line > 0 ? formatted(":{}", line) : "",
                       finding["message"].text());
    }
    const std::string& kind = finding["kind"].text();
    if (kind == "image_without_label" || kind == "label_without_image") unpaired += 1 + finding["more"].integer();
  }
  if (20 * unpaired <= samples) return "";
  return formatted("{} of its images and labels have no partner", with_commas(unpaired));
}

// A proposal's `variant` has further `changes`, stages to do `without`, and a `note`. Its `unless` names keys of --set
// that decline it, each with the paths that get that key's value in place of the readers.
Value settle_variant(Value proposal, std::vector<std::string>& keys, std::vector<std::string>& assignments) {
  const Value variant = proposal["variant"];
  if (variant.is_null()) return proposal;
  std::erase_if(keys, [&](const std::string& assignment) {
    const std::size_t equals = assignment.find('=');
    if (equals == std::string::npos) return false;
    const Value& paths = variant["unless"][std::string(trim(assignment.substr(0, equals)))];
    for (const std::string& path : paths.texts()) assignments.push_back(path + assignment.substr(equals));
    return !paths.is_null();
  });
  if (assignments.empty()) {
    proposal.entry("notes").append(variant["note"]);
  } else {
    proposal.erase("variant");
  }
  return proposal;
}

std::string comment(std::string text) {
  std::ranges::replace(text, '\n', ' ');
  return "# " + printable(text) + "\n";
}

// A line for each node, with what its stage does. The keys of a long one go to `sets`.
std::string chain_text(const Setting& chain, Catalog& catalog, std::string& sets) {
  constexpr std::size_t columns = 120;
  std::string text = formatted("\n{} = [\n", chain.key);
  for (Setting node : chain.items) {
    const std::string stage = node.find("stage")->scalar.text();
    if (to_toml(node).size() > columns && !catalog.load(stage).has(FLOWRUN_READER)) {
      const std::string name = node_name(node);
      const auto is_parameter = [](const Setting& key) { return key.key != "stage" && key.key != "name"; };
      for (const Setting& key : node.items) {
        if (is_parameter(key)) sets += formatted("{}.{}.{} = {}\n", chain.key, name, key.key, to_toml(key));
      }
      std::erase_if(node.items, is_parameter);
    }
    const std::string& summary = catalog.load(stage).schema()["summary"].text();
    const std::string remark =
        comment(summary.substr(0, std::min({summary.find(". "), summary.find(": "), summary.size() - 1})));
    const std::string line = formatted("  {},", to_toml(node));
    text +=
        line.size() + remark.size() < columns ? formatted("{}  {}", line, remark) : formatted("  {}{}\n", remark, line);
  }
  return text + "]\n";
}

}  // namespace

Draft::Draft(const Value& proposal, const std::vector<std::string>& keys) : keys_(keys) {
  proposal_ = settle_variant(proposal, keys_, assignments_);
  document_.origin = init_origin();
  document_.vars.put(Setting::of(Variables::escaped(proposal["folder"].text()), document_.origin, "data"));
  for (const char* chain : {"train", "val"}) readers_.put(reader_of(chain));
  circumstances_.proposal = proposal_;
  circumstances_.stream = stream_of_reader(document_, *readers_.find("train"));
  if (!proposal.contains("task")) circumstances_.task = task_for(circumstances_.stream["fields"]).name;
  const Recipe recipe = recipe_from_scratch(circumstances_);
  if (proposal.contains("task")) circumstances_.task = recipe.learner;
  summary_ = Value::table({{"task", circumstances_.task}, {"notes", Value::list(proposal_["notes"].items())}});
  follow(recipe);
}

void Draft::follow(const Recipe& recipe) {
  const Setting data = *document_.vars.find("data");
  document_ = Document::load("builtin:" + recipe.graph);
  document_.vars.erase("data");
  document_.vars.items.insert(document_.vars.items.begin(), data);
  for (Setting& chain : document_.chains.items) {
    chain.items[0] = *readers_.find(chain.key);
    chain.items[0].key.clear();
  }
  const Origin origin{init_origin().source, 0, circumstances_.home};
  for (const std::string& name : recipe.vars.keys()) document_.vars.put(Setting::of(recipe.vars[name], origin, name));
  const Value& variant = proposal_["variant"];
  for (const Value* changes : {&recipe.changes, &std::as_const(proposal_)["changes"], &variant["changes"]}) {
    for (const std::string& path : changes->keys()) {
      apply_override(document_, split(path, '.'), Setting::of((*changes)[path], origin));
    }
  }
  for (const std::string& assignment : assignments_) apply_assignment(document_, assignment, "flowrun init");
  for (Setting& chain : document_.chains.items) {
    std::erase_if(chain.items, [&](const Setting& node) {
      return std::ranges::count(variant["without"].items(), node.find("stage")->scalar) > 0;
    });
  }
  document_.drop_unused_variables();
}

Setting Draft::reader_of(const char* chain) const {
  const std::string& folder = proposal_["folder"].text();
  Value keys = Value::table({{"stage", proposal_["stage"]}});
  for (const std::string& key : proposal_[chain].keys()) {
    Value& value = keys.entry(key) = proposal_[chain][key];
    if (value.type() != Value::Type::text) continue;
    const bool is_inside = value.text() == folder || value.text().starts_with(folder + "/");
    value = (is_inside ? "${data}" : "") + Variables::escaped(value.text().substr(is_inside ? folder.size() : 0));
  }
  if (chain == std::string_view("train")) keys.entry("shuffle") = true;
  Setting node = Setting::of(keys, init_origin(), chain);
  for (const std::string& assignment : keys_) {
    const Origin origin{"--set " + assignment, 0, node.origin.folder};
    const std::size_t equals = assignment.find('=');
    if (equals == std::string::npos) refuse(origin, "expected KEY=VALUE", "as in --set variable=image");
    Setting value = parse_typed(assignment.substr(equals + 1), origin);
    value.key = trim(assignment.substr(0, equals));
    node.put(std::move(value));
  }
  return node;
}

void Draft::try_out() {
  const Rehearsal rehearsal(document_, /*on_cpu=*/true);
  const Assembly& assembly = rehearsal.assembly();
  const Findings& findings = rehearsal.findings();
  const DataPath& data = assembly.paths().front();
  for (const DataPath& path : assembly.paths()) {
    summary_.entry("samples").entry(path.batcher().chain) = path.readers[0].count;
  }
  summary_.entry("classes") = Value::list(assembly.classes());
  const auto fingerprint = [&](const DataPath& path) { return assembly.stream(*path.nodes[0].node)["fingerprint"]; };
  if (const Value first = fingerprint(data);
      !keys_.empty() && !first.is_null() && first == fingerprint(assembly.paths().back())) {
    throw Refusal(
        "training and validation would read the same samples\n  a key of --set names one split's file for both");
  }
  if (const std::int64_t count = findings.count(Action::skipped); count > 0) {
    summary_.entry("notes").append(
        formatted("it skips {} or more of the files and boxes; `flowrun check` lists them", with_commas(count)));
  }
  flaw_ = flaw_in(findings, data.readers[0].count + assembly.paths().back().readers[0].count);
  validates_on_training_data_ = assembly.validates_on_training_data();
  summary_.entry("faults") = findings.count(Action::refused);
  // The graph's own reading of what --set gave has its types, and paths that hold anywhere.
  for (const DataPath& path : assembly.paths()) {
    for (Setting& key : readers_.find(path.batcher().chain)->items) {
      const Value& bound = path.nodes[0].node->parameters[key.key];
      const bool is_given = key.origin.source.starts_with("--set");
      if (is_given && bound.type() == Value::Type::text) {
        key = Setting::of(Variables::escaped(bound.text()), key.origin, key.key);
      }
    }
  }
  circumstances_.images = data.readers[0].count;
  if (circumstances_.task == "detector") circumstances_.boxes = survey_boxes(data, assembly.graph().budget());
}

std::string Draft::text(const std::string& data, const std::string& file) const {
  const std::vector<std::string> classes = summary_["classes"].texts();
  std::string text = comment(formatted(
      "A {} for {}: {} to train on, and {} to validate on.", summary_["task"].text(), proposal_["title"].text(),
      counted(summary_["samples"]["train"].integer(), "sample"), with_commas(summary_["samples"]["val"].integer())));
  if (!classes.empty()) {
    text += comment(formatted("{}: {}", counted(std::ssize(classes), "class"), join_some(classes, 8)));
  }
  text += comment(formatted("  flowrun check {}   looks at every sample", file)) +
          comment(formatted("  flowrun {}         trains", file));
  text += comment("  flowrun stages NAME   lists a stage's keys") + "\n";
  text += formatted("vars.data = {}\n", to_toml(Setting::of(Variables::escaped(data), {})));
  for (const Setting& variable : std::span(document_.vars.items).subspan(1)) {
    text += formatted("vars.{} = {}\n", variable.key, to_toml(variable));
  }
  for (const Setting& setting : document_.run.items) {
    text += formatted("run.{} = {}\n", setting.key, to_toml(setting));
  }
  Catalog catalog;
  std::string sets;
  for (const Setting& chain : document_.chains.items) text += chain_text(chain, catalog, sets);
  return sets.empty() ? text : text + "\n[set]\n" + sets;
}

}  // namespace flowrun::runtime
