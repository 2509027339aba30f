#include "runtime/setup/identity.hpp"

#include <limits>
#include <set>

#include "formats/digest.hpp"
#include "formats/files.hpp"
#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "runtime/plugin/parameters/units.hpp"

namespace flowrun::runtime {
namespace {

bool is_default(const Value& declaration, const Value& value) {
  const Value& fallback = declaration["default"];
  if (fallback.is_null()) return false;
  if (declaration["type"].text() == "interval") return value == parse_interval(fallback.text());
  return fallback.is_number() && value.is_number() ? fallback.real() == value.real() : fallback == value;
}

class IdentityWriter {
 public:
  explicit IdentityWriter(const Assembly& assembly) : assembly_(assembly) {}

  void add_run() {
    const RunKeys& run = assembly_.graph().run();
    table_.entry("run.seed") = run.seed;
    if (run.steps) table_.entry("run.steps") = *run.steps;
    if (run.epochs) table_.entry("run.epochs") = *run.epochs;
    if (!run.fuse) table_.entry("run.fuse") = false;
  }

  void add_node(const GraphNode& node) {
    if (is_transparent(node)) return;
    // A run is the same with or without such a node, unless its settings change the result.
    if (node.role == Role::collective) {
      return add_parameters(node.plugin->schema()["parameters"], node.parameters, node.id, false);
    }
    Value from = Value::list();
    for (const GraphNode* input : node.inputs) {
      while (is_transparent(*input)) input = input->inputs[0];
      from.append(input->id);
    }
    if (from.size() > 0) table_.entry(node.id + ".from") = from;
    if (node.shares.size() > 1) table_.entry(node.id + ".shares") = Value::list(node.shares);
    if (node.reader_keys.shuffle) table_.entry(node.id + ".shuffle") = true;
    if (node.reader_keys.balance > 0) table_.entry(node.id + ".balance") = node.reader_keys.balance;
    if (!node.keys.enabled) return;
    for (const std::string& key : node.span.keys()) table_.entry(formatted("{}.{}", node.id, key)) = node.span[key];
    table_.entry(node.id + ".stage") = node.plugin->name();
    // A reader that can tell its data by its contents frees the run from where the data lies.
    const Value& fingerprint = assembly_.stream(node)["fingerprint"];
    const bool has_fingerprint = node.role == Role::reader && !fingerprint.is_null();
    if (has_fingerprint) table_.entry(node.id + " (data)") = fingerprint;
    if (node.role == Role::trainer) {
      const Value& sources = assembly_.stream(node)["sources"];
      for (const std::string& name : sources.keys()) {
        table_.entry(formatted("{} ({})", node.id, name)) = sources[name];
      }
    }
    add_plugin(*node.plugin, node.parameters, node.id, has_fingerprint);
  }

  void add_counts(const DataPath& path) {
    for (const PathReader& reader : path.readers) {
      table_.entry(path.nodes[reader.node].node->id + " (samples)") = reader.count;
    }
  }

  const Value& table() const { return table_; }

 private:
  static bool is_transparent(const GraphNode& node) { return !node.keys.enabled && node.inputs.size() == 1; }

  void add_plugin(const Plugin& plugin, const Value& values, const std::string& owner, bool skip_paths) {
    if (!plugin.is_builtin()) {
      Digest digest;
      digest.add(read_file(plugin.file(), std::numeric_limits<std::uint64_t>::max()));
      if (const PythonModule* module = plugin.python()) {
        for (const std::string& file : module->imported_files()) digest.add(read_file(file));
      }
      table_.entry(plugin.name() + " (plugin)") = digest.hex();
    }
    add_parameters(plugin.schema()["parameters"], values, owner, skip_paths);
  }

  void add_parameters(const Value& declarations, const Value& values, const std::string& owner, bool skip_paths) {
    for (const Value& declaration : declarations.items()) {
      const std::string path = owner + "." + declaration["name"].text();
      const Value& value = values[declaration["name"].text()];
      const std::string& type = declaration["type"].text();
      const bool is_path = type == "path" || declaration["item"] == Value("path");
      if (value.is_null() || declaration["operational"].flag() || (skip_paths && is_path)) continue;
      if (type == "table") {
        add_parameters(declaration["parameters"], value, path, skip_paths);
      } else if (type == "plugin") {
        table_.entry(path + ".type") = value["type"];
        add_plugin(assembly_.graph().catalog().load(value["type"].text()), value, path, false);
      } else if (!is_default(declaration, value)) {
        table_.entry(path) = value;
      }
    }
  }

  const Assembly& assembly_;
  Value table_ = Value::table();
};

std::set<std::string> sorted_keys(const Value& table) { return {table.keys().begin(), table.keys().end()}; }

}  // namespace

Value identity_of(const Assembly& assembly, const std::vector<const GraphNode*>& others) {
  IdentityWriter writer(assembly);
  writer.add_run();
  for (const DataPath& path : assembly.paths()) {
    for (const PathNode& at : path.nodes) writer.add_node(*at.node);
    writer.add_counts(path);
  }
  for (const GraphNode* node : others) writer.add_node(*node);
  return writer.table();
}

std::string short_hash(const Value& identity) {
  Digest digest;
  for (const std::string& key : sorted_keys(identity)) digest.add(key).add(to_json(identity[key]));
  return digest.hex().substr(0, 6);
}

std::vector<std::string> differences(const Value& before, const Value& now, std::string_view first,
                                     std::string_view second) {
  std::set<std::string> keys = sorted_keys(before);
  keys.merge(sorted_keys(now));
  const auto shown = [](const Value& value) { return value.is_null() ? "not set" : to_json(value); };
  std::vector<std::string> lines;
  for (const std::string& key : keys) {
    if (shown(before[key]) != shown(now[key])) {
      lines.push_back(formatted("{}: {} {}, {} {}", key, first, shown(before[key]), second, shown(now[key])));
    }
  }
  return lines;
}

}  // namespace flowrun::runtime
