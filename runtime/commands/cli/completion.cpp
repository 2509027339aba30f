// `completion`: a shell's script, and what that script asks for: the words that can end a command line.
#include <algorithm>
#include <map>
#include <set>

#include "formats/files.hpp"
#include "formats/text.hpp"
#include "runtime/base/locations.hpp"
#include "runtime/commands/cli/commands.hpp"
#include "runtime/graph/own_keys.hpp"

namespace flowrun::runtime {
namespace {

namespace fs = std::filesystem;

using Words = std::vector<std::string>;

void add_key_paths(const Value& declarations, const std::string& prefix, Words& paths) {
  for (const Value& declaration : declarations.items()) {
    const std::string path = prefix + declaration["name"].text();
    if (declaration["type"].text() == "table") {
      add_key_paths(declaration["parameters"], path + ".", paths);
    } else {
      paths.push_back(path + "=");
    }
  }
}

// It loads nothing from the graph's own plugin_path: a key press should run no code that a file names.
Words set_paths(const std::string& graph, const std::string& typed) {
  const Document document = Document::load(graph);
  Words paths;
  for (const std::string& name : document.vars.keys()) paths.push_back(name + "=");
  add_key_paths(declarations_of<RunKeys>(), "run.", paths);
  Catalog catalog;
  for (const Setting& chain : document.chains.items) {
    for (const Setting& node : chain.items) {
      const std::string owner = paths.emplace_back(chain.key + "." + node_name(node) + ".");
      const std::string stage = node.find("stage")->scalar.text();
      if (!typed.starts_with(owner) || std::ranges::count(catalog.names(), stage) == 0) continue;
      const Plugin& plugin = catalog.load(stage);
      add_key_paths(plugin.schema()["parameters"], owner, paths);
      add_key_paths(declarations_of<NodeKeys>(), owner, paths);
      add_key_paths(keys_of_its_kind(plugin), owner, paths);
    }
  }
  // One level at a time.
  for (std::string& path : paths) path.resize(std::min(path.find('.', typed.size()), path.size() - 1) + 1);
  std::erase(paths, typed);
  return paths;
}

Words graph_names(const std::string& typed) {
  Words names;
  for (const std::string& name : names_in(builtin_graph_folder(), ".toml")) names.push_back("builtin:" + name);
  if (!typed.starts_with("builtin:")) names = {"builtin:"};
  const std::string folder = typed.substr(0, typed.rfind('/') + 1);
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder.empty() ? "." : folder, absent)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with('.') || name.find(' ') != std::string::npos) continue;
    if (entry.is_directory(absent)) names.push_back(folder + name + "/");
    if (name.ends_with(".toml")) names.push_back(folder + name);
  }
  return names;
}

// `words` are those before the one that is being typed, without the program. None leaves it to the shell's files.
Words candidates(const Words& words, const std::string& typed) {
  const Value commands = command_table();
  const std::string command = !words.empty() && commands.contains(words[0]) ? words[0] : "run";
  const Value& flags = commands[command]["flags"];
  std::string argument;
  for (std::size_t i = !words.empty() && words[0] == command ? 1 : 0; i < words.size(); ++i) {
    if (argument.empty() && !words[i].starts_with('-')) argument = words[i];
    if (!flags[words[i]]["takes_value"].flag()) continue;
    if (++i < words.size()) continue;
    const bool has_graph = !argument.empty() && commands[command]["argument"] == Value("GRAPH");
    return words.back() == "--set" && has_graph ? set_paths(argument, typed) : flags[words.back()]["choices"].texts();
  }
  if (typed.starts_with('-')) return flags.keys();
  if (!argument.empty()) return {};
  if (command == "stages") return Catalog().names();
  if (commands[command]["argument"] != Value("GRAPH")) return commands[command]["choices"].texts();
  Words names = graph_names(typed);
  if (words.empty()) std::ranges::copy(commands.keys(), std::back_inserter(names));
  return names;
}

}  // namespace

int completion_command(const Options& options) {
  if (!options.line) {
    const std::map<std::string, std::string> scripts{{"bash", "share/bash-completion/completions/flowrun"},
                                                     {"zsh", "share/zsh/site-functions/_flowrun"},
                                                     {"fish", "share/fish/vendor_completions.d/flowrun.fish"}};
    print_line(std::string(trim(read_file(install_prefix() / scripts.at(options.shell)))));
    return 0;
  }
  Words words = split(*options.line, ' ');
  const std::string typed = words.back();
  words.pop_back();
  std::erase(words, "");
  if (words.empty()) return 0;
  words.erase(words.begin());
  const Words all = candidates(words, typed);
  for (const std::string& word : std::set(all.begin(), all.end())) {
    if (word.starts_with(typed)) print_line(printable(word));
  }
  return 0;
}

}  // namespace flowrun::runtime
