#include "runtime/commands/export/onnx_check.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "formats/new_files.hpp"
#include "formats/text.hpp"
#include "runtime/base/locations.hpp"

namespace flowrun::runtime {
namespace {

// Its standard output goes to the file `output`, which stays as it is if the program cannot be started.
void run_to_its_end(std::vector<std::string> words, const std::filesystem::path& output) {
  std::vector<char*> pointers(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  posix_spawn_file_actions_t actions{};
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output.c_str(), O_WRONLY, 0);
  pid_t process = 0;
  const int error = ::posix_spawnp(&process, words[0].c_str(), &actions, nullptr, pointers.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  while (error == 0 && ::waitpid(process, nullptr, 0) < 0 && errno == EINTR) {
  }
}

}  // namespace

Value check_onnx(const std::filesystem::path& model, const std::vector<NamedTensor>& samples, int threads) {
  const std::string stored = model.string() + ".samples";
  const std::string output = model.string() + ".check";
  NewFiles scratch;
  scratch.write_with(stored, [&](const auto& partial) { write_safetensors(partial, samples, Value::table()); });
  scratch.write(output, "");
  const std::string python = python_interpreter();
  run_to_its_end({python, "-B", python_package() / "onnx_check.py", model, stored, std::to_string(threads)}, output);

  // Each line is the verdict so far, so that a crash leaves one too.
  std::vector<std::string> lines = lines_of(read_file(output));
  std::erase_if(lines, [](const std::string& line) { return !line.starts_with("{\"checked\""); });
  if (lines.empty()) {
    return Value::table({{"checked", false},
                         {"message", formatted("{} cannot be run\n  set FLOWRUN_PYTHON to a Python of version 3.10 or "
                                               "later, with onnxruntime",
                                               python)}});
  }
  Value verdict = from_json(lines.back());
  if (verdict["failed"].flag()) {
    throw Error(
        formatted("the export has failed its check, so no file is written: {}\n  export the weights with --out "
                  "FILE.safetensors",
                  verdict["message"].text()));
  }
  verdict.erase("failed");
  return verdict;
}

}  // namespace flowrun::runtime
