// Finds plugins by name, and loads each when it is first asked for.
#pragma once

#include <filesystem>
#include <flowrun/processes.hpp>
#include <map>
#include <string>
#include <vector>

#include "runtime/base/findings.hpp"
#include "runtime/plugin/plugin.hpp"

namespace flowrun::runtime {

class Catalog {
 public:
  // Searches `folders`, then FLOWRUN_PLUGIN_PATH, then the built-in folder, for NAME.so, libNAME.so or NAME.py.
  explicit Catalog(std::vector<std::filesystem::path> folders = {});

  const Plugin& load(const std::string& name);
  const Plugin* find(const std::string& name);  // likewise, or null if there is no such file

  // Of all that could be loaded, sorted.
  std::vector<std::string> names() const;

  // Ends the processes of its stages in Python, and with them any call that is stuck there.
  void stop_workers() const noexcept;

  Value defaults;             // by STAGE.KEY, for the plugins that are still to be loaded
  Processes processes;        // what its stages are offered
  bool on_device = false;     // decides some of their defaults
  Findings* check = nullptr;  // if they are set up only to be checked: where all that they report goes

 private:
  std::vector<std::filesystem::path> folders_;
  std::map<std::string, Plugin> loaded_;
};

// What a user calls a plugin: its name, or the path of its file.
struct PluginReference {
  explicit PluginReference(const std::string& text);

  std::string name;
  std::vector<std::filesystem::path> folders;  // for a Catalog
};

// The plugin that a library's file name stands for.
std::string plugin_name(const std::filesystem::path& file);

}  // namespace flowrun::runtime
