#include "runtime/plugin/catalog.hpp"

#include <cstdlib>
#include <flowrun/storage.hpp>
#include <set>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/base/locations.hpp"

namespace flowrun::runtime {

Catalog::Catalog(std::vector<std::filesystem::path> folders) : folders_(std::move(folders)) {
  if (const char* path = std::getenv("FLOWRUN_PLUGIN_PATH")) {
    for (const std::string& folder : split(path, ':')) {
      if (!folder.empty()) folders_.push_back(std::filesystem::absolute(expand_home(folder)));
    }
  }
  folders_.push_back(builtin_plugin_folder());
}

const Plugin* Catalog::find(const std::string& name) {
  if (const auto found = loaded_.find(name); found != loaded_.end()) return &found->second;
  for (const std::filesystem::path& folder : folders_) {
    for (const std::string& file_name : {name + ".so", "lib" + name + ".so", name + ".py"}) {
      const std::filesystem::path file = folder / file_name;
      if (name.find('/') != std::string::npos) continue;
      if (file_name.ends_with(".py") ? is_python_stage(file) : storage::exists(file)) {
        Plugin& plugin = loaded_.try_emplace(name, name, file).first->second;
        plugin.take_defaults(defaults);
        return &plugin;
      }
    }
  }
  return nullptr;
}

const Plugin& Catalog::load(const std::string& name) {
  if (const Plugin* plugin = find(name)) return *plugin;
  const std::vector<std::string> searched(folders_.begin(), folders_.end());
  throw Refusal(
      formatted("there is no stage \"{0}\"\n  {1}`flowrun stages` lists them all\n"
                "  for a plugin of your own, add the folder of {0}.so to run.plugin_path or FLOWRUN_PLUGIN_PATH\n"
                "  in Python, the file is {0}.py, and its class has @flowrun.stage(\"{0}\")\n"
                "  searched: {2}",
                name, did_you_mean(name, names()), join(searched)));
}

std::vector<std::string> Catalog::names() const {
  std::set<std::string> names;
  for (const std::filesystem::path& folder : folders_) {
    for (const std::string& stem : names_in(folder, ".so")) names.insert(plugin_name(stem + ".so"));
    for (const std::string& stem : names_in(folder, ".py")) {
      if (is_python_stage(folder / (stem + ".py"))) names.insert(stem);
    }
  }
  return {names.begin(), names.end()};
}

void Catalog::stop_workers() const noexcept {
  for (const auto& [name, plugin] : loaded_) {
    if (plugin.python() != nullptr) plugin.python()->stop_workers();
  }
}

PluginReference::PluginReference(const std::string& text) : name(text) {
  const bool is_library = text.ends_with(".so");
  if (!is_library && !text.ends_with(".py")) return;
  if (!storage::exists(text)) {
    throw Refusal(formatted("there is no file {}\n  {}", text, is_library ? "build it first" : "check its path"));
  }
  name = plugin_name(text);
  folders = {std::filesystem::absolute(text).parent_path()};
}

std::string plugin_name(const std::filesystem::path& file) {
  const std::string stem = file.stem().string();
  return file.extension() == ".so" && stem.starts_with("lib") ? stem.substr(3) : stem;
}

}  // namespace flowrun::runtime
