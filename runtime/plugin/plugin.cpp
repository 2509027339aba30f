#include "runtime/plugin/plugin.hpp"

#include <dlfcn.h>
#include <elf.h>

#include <boost/dll/shared_library.hpp>
#include <cstring>

#include "formats/files.hpp"
#include "formats/formatted.hpp"
#include "runtime/base/locations.hpp"
#include "runtime/base/status.hpp"
#include "runtime/plugin/host.hpp"
#include "runtime/plugin/stand_in.hpp"

namespace flowrun::runtime {
namespace {

// The dynamic loader maps a file that is cut short without complaint, and then dies on its missing pages.
void check_is_whole_library(const std::filesystem::path& path) {
  const InputFile file(path);
  Elf64_Ehdr header{};
  if (file.size() >= sizeof(header)) file.read(std::as_writable_bytes(std::span(&header, 1)));
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
      header.e_shoff + std::uint64_t{header.e_shnum} * header.e_shentsize > file.size()) {
    throw Error("it is cut short, or no shared library\n  build or copy it again");
  }
}

void check_declarations(const Value& declarations) {
  for (const Value& declaration : declarations.items()) {
    for (const char* key : {"name", "type", "doc"}) {
      if (declaration[key].type() != Value::Type::text) {
        throw Error(formatted("a parameter of its schema has no `{}`", key));
      }
    }
    check_declarations(declaration["parameters"]);
  }
}

}  // namespace

Plugin::Plugin(std::string name, std::filesystem::path file) : name_(std::move(name)), file_(std::move(file)) {
  try {
    if (file_.extension() == ".py") {
      schema_ = python_.emplace(name_, file_).schema();
      functions_ = &PythonModule::functions();
    } else {
      open();
      check(functions_->describe(schema_.receiver()));
    }
    check_declarations(schema_["parameters"]);
  } catch (const StorageError&) {
    throw;
  } catch (const std::exception& error) {
    throw Refusal(formatted("cannot use the plugin \"{}\" ({}): {}", name_, file_.string(), error.what()));
  }
}

void Plugin::open() {
  check_is_whole_library(file_);
  if (functions_ = stand_in_for(file_); functions_ != nullptr) return;
  namespace dll = boost::dll;
  const dll::shared_library library(
      file_, dll::load_mode::rtld_now | dll::load_mode::rtld_local | dll::load_mode::type(RTLD_NODELETE));
  constexpr const char* entry = "flowrun_plugin_entry";
  if (!library.has(entry)) {
    throw Error(formatted("it does not export {}\n  end its source with FLOWRUN_STAGE(\"{}\", ...)", entry, name_));
  }
  functions_ = library.get<decltype(flowrun_plugin_entry)>(entry)(&host_functions());
  if (functions_ == nullptr) throw Error(formatted("its {} returned nothing", entry));
  if (functions_->abi_version > FLOWRUN_ABI_VERSION) {
    throw Error(
        formatted("it was built for interface version {}, and this flowrun has version {}\n"
                  "  upgrade flowrun, or rebuild the plugin with this version's SDK",
                  functions_->abi_version, FLOWRUN_ABI_VERSION));
  }
  if (functions_->size < sizeof(flowrun_plugin) || functions_->name == nullptr || functions_->describe == nullptr ||
      functions_->ability == nullptr || functions_->create == nullptr || functions_->destroy == nullptr) {
    throw Error(
        "its flowrun_plugin is incomplete\n  set `size`, `name`, `describe`, `ability`, `create` and `destroy`");
  }
  if (name_ != functions_->name) {
    throw Error(formatted("it calls itself \"{0}\"\n  rename the file to {0}.so, or change the name in its source",
                          functions_->name));
  }
}

bool Plugin::is_builtin() const {
  return storage::resolve(file_.parent_path()) == storage::resolve(builtin_plugin_folder());
}

Value with_defaults(const Value& declarations, const std::string& owner, const Value& defaults) {
  Value result = Value::list();
  for (Value declaration : declarations.items()) {
    const std::string path = owner + "." + declaration["name"].text();
    if (!defaults[path].is_null()) declaration.entry("default") = defaults[path];
    if (declaration.contains("parameters")) {
      declaration.entry("parameters") = with_defaults(declaration["parameters"], path, defaults);
    }
    result.append(std::move(declaration));
  }
  return result;
}

void Plugin::take_defaults(const Value& defaults) {
  if (defaults.size() > 0) schema_.entry("parameters") = with_defaults(schema_["parameters"], name_, defaults);
}

}  // namespace flowrun::runtime
