#include "runtime/cluster/proxy.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <flowrun/error.hpp>
#include <system_error>

#include "formats/formatted.hpp"
#include "runtime/cluster/environment.hpp"
#include "runtime/cluster/launcher.hpp"

namespace flowrun::runtime {
namespace {

// For the handler of the proxy's end.
timer_t kill_timer;
itimerspec kill_delay{};

void on_end_of_proxy(int /*number*/) {
  ::timer_settime(kill_timer, 0, &kill_delay, nullptr);
  ::kill(::getpid(), SIGTERM);
}

void stop_with_proxy(pid_t proxy, int grace_seconds) {
  sigevent expiry{};
  expiry.sigev_notify = SIGEV_SIGNAL;
  expiry.sigev_signo = SIGKILL;
  if (::timer_create(CLOCK_MONOTONIC, &expiry, &kill_timer) != 0) {
    throw Error(formatted("cannot create a timer: {}\n  FLOWRUN_GRACE_PERIOD=0 does without it",
                          std::generic_category().message(errno)));
  }
  kill_delay.it_value.tv_sec = grace_seconds;
  std::signal(SIGRTMIN, on_end_of_proxy);
  ::prctl(PR_SET_PDEATHSIG, SIGRTMIN);
  if (::getppid() != proxy) std::raise(SIGRTMIN);
  // Open MPI aborts when PMIx reports that mpirun is gone, which it does after this many seconds; by default 1.
  ::setenv("PMIX_MCA_pmix_event_caching_window", std::to_string(grace_seconds).c_str(), 1);
  ::setenv("FLOWRUN_PROXY", std::to_string(proxy).c_str(), 1);  // for the mpi plugin
}

[[noreturn]] void end_like_child(int status) {
  if (WIFEXITED(status)) ::_exit(WEXITSTATUS(status));
  const rlimit no_core{};  // it would replace the child's
  ::setrlimit(RLIMIT_CORE, &no_core);
  std::signal(WTERMSIG(status), SIG_DFL);
  sigset_t none{};
  ::sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
  std::raise(WTERMSIG(status));
  ::_exit(128 + WTERMSIG(status));
}

// mpirun signals whole process groups, and always sends CONT before TERM and KILL. The child leaves the group only for
// a few seconds after a signal, since it would otherwise miss the STOP with which mpirun suspends a job.
[[noreturn]] void serve_as_proxy(pid_t child, pid_t mpirun, const sigset_t& awaited) {
  using Clock = std::chrono::steady_clock;
  constexpr timespec tick{0, 250'000'000};
  const bool is_child_of_mpirun = ::getppid() == mpirun;  // or else of a script
  for (Clock::time_point signalled;;) {
    const int number = ::sigtimedwait(&awaited, nullptr, &tick);
    if (int status = 0; ::waitpid(child, &status, WNOHANG) == child) end_like_child(status);
    if (number > 0 && number != SIGCHLD) {
      ::setpgid(child, child);
      ::kill(child, number);
      signalled = Clock::now();
    } else if (Clock::now() - signalled > std::chrono::seconds(3)) {
      ::setpgid(child, ::getpgrp());
    }
    // An mpirun that is killed itself tells nobody.
    if (is_child_of_mpirun ? ::getppid() != mpirun : ::kill(mpirun, 0) != 0 && errno == ESRCH) ::_exit(128 + SIGTERM);
  }
}

}  // namespace

void start_proxy() {
  const std::optional<Mpirun> mpirun = find_mpirun();
  if (!mpirun) return;
  const int grace_seconds = seconds_in("FLOWRUN_GRACE_PERIOD").value_or(300);
  if (grace_seconds == 0) return;
  sigset_t awaited{};
  sigset_t before{};
  ::sigemptyset(&awaited);
  for (const int number : {SIGINT, SIGTERM, SIGUSR1, SIGHUP, SIGCONT, SIGCHLD}) ::sigaddset(&awaited, number);
  std::signal(SIGCHLD, SIG_DFL);
  ::pthread_sigmask(SIG_BLOCK, &awaited, &before);
  const pid_t proxy = ::getpid();
  const pid_t child = ::fork();
  if (child > 0) serve_as_proxy(child, mpirun->id, awaited);
  if (child < 0) {
    throw Error(formatted("cannot start a process: {}\n  FLOWRUN_GRACE_PERIOD=0 does without it",
                          std::generic_category().message(errno)));
  }
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  stop_with_proxy(proxy, grace_seconds);
}

std::optional<std::string> advice_on_stopping() {
  if (std::getenv("OMPI_COMM_WORLD_SIZE") == nullptr) return std::nullopt;
  const std::optional<Mpirun> mpirun = find_mpirun();
  return formatted("to stop safely, {}; at Ctrl-C or TERM, mpirun {}",
                   mpirun && !mpirun->is_daemon ? formatted("run `kill -USR1 {}`", mpirun->id) : "send USR1 to mpirun",
                   std::getenv("FLOWRUN_PROXY") != nullptr ? "ends first, and the run saves in the background"
                                                           : "kills the run before it has saved");
}

}  // namespace flowrun::runtime
