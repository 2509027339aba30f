// One loaded library, or stage in Python. A library is never unloaded, since threads and exit handlers of its
// dependencies may outlive it.
#pragma once

#include <flowrun/abi.h>

#include <filesystem>
#include <flowrun/value.hpp>
#include <optional>
#include <string>

#include "runtime/plugin/python/module.hpp"

namespace flowrun::runtime {

// The declarations of some parameters, with the defaults that a table has under OWNER.KEY.
Value with_defaults(const Value& declarations, const std::string& owner, const Value& defaults);

class Plugin {
 public:
  // Refuses a library that is no plugin, is too new, or is not the plugin `name`.
  Plugin(std::string name, std::filesystem::path file);

  const std::string& name() const { return name_; }
  const std::filesystem::path& file() const { return file_; }
  const Value& schema() const { return schema_; }
  const flowrun_plugin& functions() const { return *functions_; }

  const PythonModule* python() const { return python_ ? &*python_ : nullptr; }

  bool has(const std::string& ability) const {
    return python_ ? python_->has(ability) : functions_->ability(ability.c_str()) != nullptr;
  }
  bool is_builtin() const;

  // Those by STAGE.KEY replace the schema's.
  void take_defaults(const Value& defaults);

 private:
  void open();

  std::string name_;
  std::filesystem::path file_;
  const flowrun_plugin* functions_ = nullptr;
  std::optional<PythonModule> python_;
  Value schema_;
};

}  // namespace flowrun::runtime
