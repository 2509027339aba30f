// A stage in Python, as a plugin. One process imports NAME.py. Each node gets a copy of that process, which makes the
// stage and sets it up, and is in turn copied for each thread that calls the stage.
#pragma once

#include <flowrun/abi.h>

#include <filesystem>
#include <flowrun/value.hpp>
#include <memory>
#include <string>
#include <vector>

namespace flowrun::runtime {

class Worker;

// Told without running it, since a folder of plugins may hold other scripts.
bool is_python_stage(const std::filesystem::path& file);

class PythonModule {
 public:
  PythonModule(const std::string& name, const std::filesystem::path& file);

  // They offer every ability that a stage in Python can have, and cannot `describe`.
  static const flowrun_plugin& functions();

  const Value& schema() const { return description_["schema"]; }
  bool has(const std::string& ability) const;

  // The modules from its own folder that it has imported.
  std::vector<std::string> imported_files() const { return description_["imported"].texts(); }

  std::shared_ptr<Worker> fork() const;
  void stop_workers() const noexcept;

 private:
  std::shared_ptr<Worker> worker_;
  Value description_;
};

}  // namespace flowrun::runtime
