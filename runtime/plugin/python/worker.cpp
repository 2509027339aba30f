#include "runtime/plugin/python/worker.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <vector>

#include "formats/formatted.hpp"
#include "runtime/base/counters.hpp"
#include "runtime/base/locations.hpp"
#include "runtime/base/status.hpp"
#include "runtime/base/worker_time.hpp"

namespace flowrun::runtime {
namespace {

std::string python_interpreter() {
  const char* chosen = std::getenv("FLOWRUN_PYTHON");
  return chosen != nullptr && *chosen != '\0' ? chosen : "python3";
}

// A wheel's package is the prefix itself.
std::filesystem::path python_package() {
  const std::filesystem::path prefix = install_prefix();
  return std::filesystem::exists(prefix / "__init__.py") ? prefix : prefix / "python/flowrun";
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Each worker stands for one thread. A fixed seed of the hashes gives sets the same order in every run.
std::vector<std::string> worker_environment() {
  std::vector<std::string> own{"PYTHONHASHSEED=0", "OMP_NUM_THREADS=1", "MKL_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1",
                               "OPENCV_FOR_THREADS_NUM=1"};
  std::vector<std::string> all = own;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view name(*variable, std::strcspn(*variable, "=") + 1);
    if (std::ranges::none_of(own, [&](const std::string& set) { return set.starts_with(name); })) {
      all.emplace_back(*variable);
    }
  }
  return all;
}

// While it lives, this thread's time is its worker's.
class WorkerWait {
 public:
  WorkerWait() { ++WorkerTime::calls; }
  ~WorkerWait() {
    --WorkerTime::calls;
    WorkerTime::waited += seconds_since(start_);
  }
  WorkerWait(const WorkerWait&) = delete;
  WorkerWait& operator=(const WorkerWait&) = delete;

 private:
  Clock::time_point start_ = Clock::now();
};

std::string manner_of_death(int status) {
  if (status < 0) return "is gone";
  if (WIFEXITED(status)) return formatted("has exited with status {}", WEXITSTATUS(status));
  return formatted("was ended by signal {} ({}){}", WTERMSIG(status), ::strsignal(WTERMSIG(status)),
                   WTERMSIG(status) == SIGKILL ? "\n  if memory has run out, use fewer threads" : "");
}

}  // namespace

std::shared_ptr<Worker> Worker::spawn() {
  auto [near, far] = Channel::make();
  const std::array<int, 2> shared = far.descriptors();
  // Above both, so that neither copy overwrites the other's original.
  const int first = std::max({shared[0], shared[1], STDERR_FILENO}) + 1;
  std::vector<std::string> words{python_interpreter(), "-u", python_package() / "stages/start.py",
                                 std::to_string(first)};
  std::vector<std::string> environment = worker_environment();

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
  return std::make_shared<Worker>(std::move(near), process, nullptr);
}

Worker::~Worker() {
  constexpr int most_milliseconds = 1000;
  if (!death_.empty()) return;
  if (!parent_) finish(most_milliseconds);
  reap();
}

// Ends it, unless it has ended. Returns its status as waitpid gives it, or -1.
int Worker::reap() {
  int status = -1;
  if (parent_) {
    guard([&] { status = int(parent_->call("reap", Value::table({{"process", process_}})).integer()); });
    return status;
  }
  ::kill(-process_, SIGKILL);
  while (::waitpid(process_, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

std::shared_ptr<Worker> Worker::fork() {
  auto [near, far] = Channel::make();
  Requests none;
  const Value process = exchange(Value::table({{"method", "fork"}, {"arguments", Value::table()}}), none, &far);
  return std::make_shared<Worker>(std::move(near), pid_t(process.integer()), shared_from_this());
}

Value Worker::call(const char* method, Value arguments, Requests requests) {
  Value message = Value::table({{"method", method}});
  message.entry("arguments") = std::move(arguments);
  return exchange(message, requests, nullptr);
}

Value Worker::exchange(const Value& message, Requests& requests, const Channel* passed) {
  std::unique_lock lock(mutex_, std::defer_lock);
  const auto ask = [&](const Value& question, const Channel* with) {
    const WorkerWait wait;
    if (!lock) lock.lock();
    channel_.send(question, with);
    std::optional<Value> answer = channel_.receive();
    if (answer) return std::move(*answer);
    if (death_.empty()) death_ = formatted("its Python process {} {}", process_, manner_of_death(reap()));
    throw Error(death_);
  };
  Value answer = ask(message, passed);
  while (answer.contains("request")) answer = ask(requests.serve(answer, channel_), nullptr);
  WorkerTime::computed += answer["seconds"].real();
  if (const auto status = flowrun_status(answer["status"].integer()); status != FLOWRUN_OK) {
    detail::raise(status, answer["result"].text());
  }
  requests.take_arrays(answer, channel_);
  return answer["result"];
}

}  // namespace flowrun::runtime
