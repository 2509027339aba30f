#include "tests/support/process.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "formats/files.hpp"
#include "formats/json.hpp"
#include "formats/text.hpp"

namespace flowrun::test {

Arguments operator+(Arguments first, const Arguments& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Arguments sets(const std::vector<std::string>& assignments) {
  Arguments flags;
  for (const std::string& assignment : assignments) flags.insert(flags.end(), {"--set", assignment});
  return flags;
}

Value Outcome::json() const {
  EXPECT_EQ(status, 0) << err;
  return from_json(out);
}

Process::Process(const Arguments& command, const fs::path& working_folder) {
  // The child may be killed before it has run at all.
  for (const char* name : {"out", "err"}) ::close(::creat((streams_ / name).c_str(), 0600));
  id_ = ::fork();
  if (id_ < 0) throw Error("cannot fork");
  if (id_ > 0) return;
  ::dup2(::creat((streams_ / "out").c_str(), 0600), STDOUT_FILENO);
  ::dup2(::creat((streams_ / "err").c_str(), 0600), STDERR_FILENO);
  const char* cache = std::getenv("FLOWRUN_TEST_CACHE");
  ::setenv("FLOWRUN_CACHE", cache != nullptr ? cache : (build_folder() / "tests/cache").c_str(), 1);
  ::setenv("FLOWRUN_PLUGIN_PATH", fixture_folder().c_str(), 1);
  fs::current_path(working_folder);
  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  ::execv(words[0], words.data());
  ::_exit(127);
}

Process::~Process() {
  if (id_ == 0) return;
  signal(SIGKILL);
  ::waitpid(id_, nullptr, 0);
}

void Process::signal(int number) const { ::kill(id_, number); }

Outcome Process::wait() {
  int status = 0;
  ::waitpid(std::exchange(id_, 0), &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), read_file(streams_ / "out"),
          read_file(streams_ / "err")};
}

Arguments CommandTest::program() { return {(build_folder() / "bin/flowrun").string()}; }

Arguments CommandTest::launcher() {
  return {
      mpirun(), "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--mca", "pml", "ob1", "--mca", "btl",
      "self,sm"};
}

std::string CommandTest::read(const std::string& name) const { return read_file(folder / name); }

std::vector<Value> CommandTest::metrics(const std::string& run) const {
  std::vector<Value> lines;
  for (const std::string& line : split(read(run + "/metrics.jsonl"), '\n')) {
    if (!line.empty()) lines.push_back(from_json(line));
  }
  return lines;
}

void CommandTest::wait_for_steps(const std::string& run, std::size_t steps) const {
  const std::string log = run + "/metrics.jsonl";
  for (int tries = 0; tries < 40000; ++tries) {
    if (fs::exists(folder / log) && std::size_t(std::ranges::count(read(log), '\n')) >= steps) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  throw Error("the run never got that far");
}

}  // namespace flowrun::test
