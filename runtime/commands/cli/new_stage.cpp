// `new-stage`: a copy of one of the SDK's examples, under a new name.
#include <map>

#include "formats/files.hpp"
#include "formats/formatted.hpp"
#include "formats/new_files.hpp"
#include "formats/text.hpp"
#include "runtime/base/locations.hpp"
#include "runtime/commands/cli/commands.hpp"

namespace flowrun::runtime {
namespace {

namespace fs = std::filesystem;

std::string example_of(const std::string& kind) {
  const std::map<std::string, std::string> examples{{"augmenter", "color_cast"}, {"pixels", "pixel_noise"},
                                                    {"reader", "tree_files"},    {"model", "tiny_net"},
                                                    {"c", "plain_offset"},       {"python", "vignette"}};
  return examples.at(kind);
}

void check_stage_name(const std::string& name) {
  const auto reject = [&](const char* why, const char* remedy) {
    throw Refusal(formatted("a stage cannot be called \"{}\": {}\n  {}", name, why, remedy));
  };
  if (name.empty() || name[0] < 'a' || name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != name.npos) {
    reject("its name is also a file's and a struct's",
           "use lower-case letters, then digits and _ too; --out names a folder");
  }
  if (name.starts_with("lib")) reject("libNAME.so is the stage NAME", "choose a name that does not start with lib");
  if (name == "test") reject("its source would be its test's file", "choose another name");
  if (fs::exists(builtin_plugin_folder() / (name + ".so"))) {
    reject("it would hide a built-in one", "choose another name");
  }
}

std::string camel_case(const std::string& name) {
  std::string result;
  for (const std::string& word : split(name, '_')) {
    if (!word.empty()) result += char(std::toupper(word[0])) + word.substr(1);
  }
  return result;
}

std::string with_replaced(std::string text, const std::string& old, const std::string& replacement) {
  for (std::size_t at = 0; (at = text.find(old, at)) != std::string::npos; at += replacement.size()) {
    text.replace(at, old.size(), replacement);
  }
  return text;
}

}  // namespace

int new_stage_command(const Options& options) {
  const std::string& name = options.stage;
  check_stage_name(name);
  const fs::path folder = options.out.value_or(name);
  if (fs::exists(folder) && (!fs::is_directory(folder) || !fs::is_empty(folder))) {
    throw Refusal(formatted("{} is there already\n  name a new or empty folder with --out", folder.string()));
  }
  const std::string example = example_of(options.kind);
  std::map<std::string, std::string> files{{".gitignore", "/build/\n/runs/\n"}};
  for (const fs::path& file : fs::directory_iterator(install_prefix() / "share/flowrun/examples" / example)) {
    if (!fs::is_regular_file(file)) continue;
    files[with_replaced(file.filename().string(), example, name)] =
        with_replaced(with_replaced(read_file(file), example, name), camel_case(example), camel_case(name));
  }
  const bool is_built = options.kind != "python";
  if (is_built) {
    std::string& project = files.at("CMakeLists.txt");
    project =
        with_replaced(project, "find_package(",
                      formatted("# Where flowrun was when it wrote this. -DCMAKE_PREFIX_PATH=FOLDER comes first.\n"
                                "list(APPEND CMAKE_PREFIX_PATH [[{}]])\nfind_package(",
                                install_prefix().string()));
  }

  fs::create_directories(folder);
  NewFiles project_files;
  Value written = Value::list();
  for (const auto& [file, text] : files) {
    project_files.write(folder / file, text);
    written.append((folder / file).string());
  }
  project_files.keep();
  const std::string top = folder.string();
  std::vector<std::string> lines{formatted("wrote {}/{}.py and a graph. To test and train:", top, name),
                                 formatted("  flowrun stages {}/{}.py --verify", top, name)};
  if (is_built) {
    lines = {formatted("wrote {0}/{1}.{2} and its project. To build, test and train:", top, name,
                       options.kind == "c" ? "c" : "cpp"),
             formatted("  cmake -S {0} -B {0}/build", top), formatted("  cmake --build {}/build", top),
             formatted("  ctest --test-dir {}/build", top)};
  }
  lines.push_back(formatted("  flowrun {}/graph.toml", top));
  print_result(options, Value::table({{"folder", top}, {"files", written}}), lines);
  return 0;
}

}  // namespace flowrun::runtime
