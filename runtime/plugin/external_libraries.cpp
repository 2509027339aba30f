#include "runtime/plugin/external_libraries.hpp"

#include <dlfcn.h>
#include <elf.h>
#include <link.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <flowrun/storage.hpp>
#include <fstream>
#include <set>
#include <vector>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "runtime/base/locations.hpp"

namespace flowrun::runtime {
namespace {

template <class Entry>
std::vector<Entry> read_elf_table(const storage::InputFile& file, std::uint64_t offset, std::uint64_t bytes) {
  if (offset > file.size() || bytes > file.size() - offset) throw Error("it is damaged\n  build or copy it again");
  std::vector<Entry> entries(bytes / sizeof(Entry));
  file.read(std::as_writable_bytes(std::span(entries)), offset);
  return entries;
}

std::set<std::string> needed_libraries(const std::filesystem::path& library) {
  const storage::InputFile file(library);
  const Elf64_Ehdr header = read_elf_table<Elf64_Ehdr>(file, 0, sizeof(Elf64_Ehdr)).front();
  const auto sections = read_elf_table<Elf64_Shdr>(file, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  std::set<std::string> names;
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_DYNAMIC) continue;
    const Elf64_Shdr& strings = sections.at(section.sh_link);
    std::vector<char> text = read_elf_table<char>(file, strings.sh_offset, strings.sh_size);
    text.push_back('\0');
    for (const Elf64_Dyn& entry : read_elf_table<Elf64_Dyn>(file, section.sh_offset, section.sh_size)) {
      if (entry.d_tag == DT_NEEDED) names.emplace(&text.at(entry.d_un.d_val));
    }
  }
  return names;
}

// Empty if the process has no library of that name.
std::filesystem::path loaded_library(const char* name) {
  void* library = ::dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
  link_map* map = nullptr;
  return library != nullptr && ::dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : "";
}

// As in 2.11.0, whatever it was built for: the CPU's and CUDA's builds have one interface. Empty if it is no PyTorch.
std::string version_of_torch(const std::filesystem::path& package) {
  constexpr std::string_view start = "__version__ = '";
  std::ifstream file(package / "version.py");
  for (std::string line; !package.empty() && std::getline(file, line);) {
    if (line.starts_with(start)) {
      return line.substr(start.size(), line.find_first_of("+'", start.size()) - start.size());
    }
  }
  return {};
}

// The folder of the package that Python would import, leaving the working folder out. Importing it would take seconds.
std::filesystem::path package_of_python(const std::string& name) {
  const std::string command = R"("${FLOWRUN_PYTHON:-python3}" -c 'import sys; sys.path[:] = filter(None, sys.path)
import importlib.util; print(importlib.util.find_spec(sys.argv[1]).submodule_search_locations[0])' </dev/null 2>/dev/null )" +
                              name;
  // NOLINTNEXTLINE(bugprone-command-processor): the shell only expands the user's own variable, in quotes
  std::FILE* python = ::popen(command.c_str(), "re");
  if (python == nullptr) return {};
  std::array<char, 4096> line{};
  std::string last;
  while (std::fgets(line.data(), int(line.size()), python) != nullptr) last = trim(line.data());
  ::pclose(python);
  return last;
}

std::string load_torch(const std::string& wanted) {
  const auto lacking = [&](const std::string& found, const std::string& remedy) {
    return formatted("it needs PyTorch {}, and {}\n  {}", wanted, found, remedy);
  };
  const auto found_in = [](const std::filesystem::path& package) {
    const std::string version = version_of_torch(package);
    return formatted("{} holds {}", package.string(), version.empty() ? "none" : version);
  };
  const std::string install = formatted(
      "pip install 'flowrun[train]', or set FLOWRUN_TORCH to the folder of a torch {} that is installed elsewhere",
      wanted);

  // A process has room for one.
  std::filesystem::path package = loaded_library("libc10.so").parent_path().parent_path();
  if (!package.empty() && version_of_torch(package) != wanted) {
    return lacking("this process has loaded another, from " + package.string(), "pip install 'flowrun[train]'");
  }
  const char* named = std::getenv("FLOWRUN_TORCH");
  if (package.empty() && named != nullptr && *named != '\0') {
    package = std::filesystem::absolute(expand_home(named));
    if (version_of_torch(package) != wanted) {
      return lacking(found_in(package), "set FLOWRUN_TORCH to the folder of that version, which has lib/libtorch.so");
    }
  }
  if (package.empty()) package = install_prefix().parent_path() / "torch";
  if (version_of_torch(package) != wanted) {
    if (const std::filesystem::path other = package_of_python("torch"); !other.empty()) package = other;
    if (version_of_torch(package).empty()) return lacking("none is installed", install);
    if (version_of_torch(package) != wanted) return lacking(found_in(package), install);
  }
  if (::dlopen((package / "lib/libtorch.so").c_str(), RTLD_LAZY | RTLD_LOCAL) != nullptr) return {};
  return lacking(formatted("the one in {} does not load: {}", package.string(), ::dlerror()),
                 formatted("pip install --force-reinstall torch=={}", wanted));
}

// pip and conda put it into the lib/ that holds pythonX.Y/site-packages.
std::string load_mpi() {
  const std::filesystem::path name = "libmpi.so.40";
  for (const std::filesystem::path& file : {install_prefix() / "../../.." / name, name}) {
    if (::dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL) != nullptr) return {};
  }
  return formatted("it needs Open MPI: {}\n  load your cluster's module for it, or pip install 'flowrun[mpi]'",
                   ::dlerror());
}

// pyarrow's wheel has it, under a name with its version.
std::string load_parquet(const std::string& name) {
  const auto loads = [&](const std::filesystem::path& package) {
    return !package.empty() && ::dlopen((package / name).c_str(), RTLD_LAZY | RTLD_LOCAL) != nullptr;
  };
  if (loads(install_prefix().parent_path() / "pyarrow") || loads(package_of_python("pyarrow"))) return {};
  return formatted("it needs the pyarrow that has {}\n  pip install 'flowrun[parquet]'", name);
}

}  // namespace

std::string load_external_libraries(const std::filesystem::path& plugin, const std::string& torch_version) {
  const std::set<std::string> needed = needed_libraries(plugin);
  const bool needs_nccl = needed.contains("libnccl.so.2");
  if (needs_nccl || needed.contains("libc10.so") || needed.contains("libtorch_cpu.so")) {
    static const std::string missing = load_torch(torch_version);
    if (!missing.empty()) return missing;
    if (needs_nccl && loaded_library("libnccl.so.2").empty()) {
      return "it needs NCCL, which this PyTorch lacks\n  install PyTorch's build for CUDA 13";
    }
  }
  for (const std::string& name : needed) {
    if (name.starts_with("libparquet.so")) return load_parquet(name);
  }
  return needed.contains("libmpi.so.40") ? load_mpi() : "";
}

}  // namespace flowrun::runtime
