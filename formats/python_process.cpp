#include "formats/python_process.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "formats/formatted.hpp"

namespace flowrun {
namespace {

std::string python_interpreter() {
  const char* chosen = std::getenv("FLOWRUN_PYTHON");
  return chosen != nullptr && *chosen != '\0' ? chosen : "python3";
}

// A wheel's package is the prefix itself.
std::filesystem::path python_package(const std::filesystem::path& prefix) {
  return std::filesystem::exists(prefix / "__init__.py") ? prefix : prefix / "python/flowrun";
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// A fixed seed of the hashes gives sets the same order in every run.
std::vector<std::string> environment_with(std::vector<std::string> own) {
  own.emplace_back("PYTHONHASHSEED=0");
  std::vector<std::string> all = own;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view name(*variable, std::strcspn(*variable, "=") + 1);
    if (std::ranges::none_of(own, [&](const std::string& set) { return set.starts_with(name); })) {
      all.emplace_back(*variable);
    }
  }
  return all;
}

}  // namespace

PythonProcess start_python(const std::filesystem::path& prefix, const std::string& module,
                           std::vector<std::string> variables) {
  auto [near, far] = Channel::make();
  const std::array<int, 2> shared = far.descriptors();
  // Above both, so that neither copy overwrites the other's original.
  const int first = std::max({shared[0], shared[1], STDERR_FILENO}) + 1;
  std::vector<std::string> words{python_interpreter(), "-u", python_package(prefix) / "_start.py", module,
                                 std::to_string(first)};
  std::vector<std::string> environment = environment_with(std::move(variables));

  posix_spawn_file_actions_t actions{};
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, shared[0], first);
  ::posix_spawn_file_actions_adddup2(&actions, shared[1], first + 1);
  // In a session of its own, it does not get the terminal's Ctrl-C, so the run can save in peace.
  posix_spawnattr_t attributes{};
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  pid_t process = 0;
  const int error = ::posix_spawnp(&process, words[0].c_str(), &actions, &attributes, pointers_to(words).data(),
                                   pointers_to(environment).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw Refusal(
        formatted("cannot start {}: {}\n  set FLOWRUN_PYTHON to a Python of version 3.10 or later, with NumPy",
                  words[0], std::strerror(error)));
  }
  return {std::move(near), process};
}

int reap_python(pid_t id) {
  int status = -1;
  ::kill(-id, SIGKILL);
  while (::waitpid(id, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

std::string manner_of_death(int status) {
  if (status < 0) return "is gone";
  if (WIFEXITED(status)) return formatted("has exited with status {}", WEXITSTATUS(status));
  return formatted(
      "was ended by signal {} ({}){}", WTERMSIG(status), ::strsignal(WTERMSIG(status)),
      WTERMSIG(status) == SIGKILL ? "\n  if memory has run out, use fewer threads, or smaller batches" : "");
}

}  // namespace flowrun
