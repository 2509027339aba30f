// Every call to MPI that may have to wait for another process is one that returns at once, and is polled. So a failure
// or a silence elsewhere is always noticed, and a waiting thread sleeps.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <cstdlib>
#include <flowrun/stage.hpp>
#include <mutex>
#include <thread>

#include "formats/formatted.hpp"
#include "plugins/reduce/failures.hpp"
#include "plugins/reduce/mpi_heartbeat.hpp"
#include "plugins/reduce/mpi_route.hpp"

namespace flowrun::reduce {
namespace {

using namespace std::chrono_literals;

// On the control communicator.
constexpr int failure_tag = 0;
constexpr int exit_status_tag = 1;
constexpr int heartbeat_tag = 2;

// For the first process to save, once another has died and no launcher is left.
constexpr std::chrono::seconds longest_wind_down = 10s;

// An urgent answer usually comes within moments. In the background, every look interrupts the model, and a thread that
// yields would not get the core back before the scheduler's next tick.
void pause(Clock::duration idle, bool urgent) {
  if (urgent && idle < 2ms) return std::this_thread::yield();
  std::this_thread::sleep_for(std::clamp<Clock::duration>(idle / 16, urgent ? 100us : 300us, 5ms));
}

class Mpi {
 public:
  static void describe(Schema& schema) {
    schema.summary(
        "Join the processes that `mpirun` or `srun` has started. flowrun loads it then, and no graph names it.");
  }

  void place(int& rank, int& count) {
    if (count_ == 0) start();
    rank = rank_;
    count = count_;
  }

  void set_timeout(double seconds) { failures_.set_timeout(seconds); }

  void trade(int lane, const flowrun_bytes* sends, const flowrun_bytes* receives) {
    std::vector<Route>& routes = lanes_.at(std::size_t(lane));
    failures_.raise_own();
    for (Route& route : routes) route.prepare(sends[route.peer()], receives[route.peer()].length);
    for (Clock::time_point moved = Clock::now();;) {
      std::unique_lock lock(mutex_);
      failures_.raise_own();
      for (Route& route : routes) {
        if (route.advance()) moved = Clock::now();
      }
      if (std::ranges::all_of(routes, &Route::done)) break;
      const Clock::duration idle = Clock::now() - moved;
      if (idle > 10ms) give_up_if_hopeless(routes, idle);
      lock.unlock();
      pause(idle, lane == FLOWRUN_LANE_URGENT);
    }
    for (const Route& route : routes) route.deliver(receives[route.peer()]);
  }

  void abort(flowrun_status status, const char* reason) {
    const std::scoped_lock lock(mutex_);
    if (!has_left_) break_off(Failure::of(status, formatted("{}: {}", failures_.name(rank_), reason)));
  }

  int leave(int status) {
    std::unique_lock lock(mutex_);
    exit_status_ = status;
    std::vector<MPI_Request> requests;
    if (rank_ == 0) {
      requests = tell_all(&exit_status_, sizeof exit_status_, exit_status_tag);
    } else {
      check_mpi(MPI_Irecv(&exit_status_, sizeof exit_status_, MPI_BYTE, 0, exit_status_tag, control_,
                          &requests.emplace_back()));
    }
    const auto patience = [&] { return failures_.patience_at_the_end(rank_); };
    int done = 0;
    for (const Clock::time_point start = Clock::now(); done == 0 && Clock::now() - start < patience();) {
      lock.unlock();
      std::this_thread::sleep_for(1ms);
      lock.lock();
      check_mpi(MPI_Testall(int(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE));
    }
    if (done == 0 && rank_ != 0) throw Error(failures_.name(0) + " has not ended; its last checkpoint may be unsaved");
    has_left_ = true;
    lock.unlock();
    // It waits for all and for the launcher, which after a failure may be for ever.
    if (!failures_.broken() && !has_lost_launcher() && exit_status_ != 1 && exit_status_ != 2) MPI_Finalize();
    return exit_status_;
  }

 private:
  void start() {
    int provided = 0;
    check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided));
    if (provided < MPI_THREAD_SERIALIZED) {
      throw Refusal("this MPI cannot be called from several threads\n  use a build with MPI_THREAD_SERIALIZED");
    }
    check_mpi(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    check_mpi(MPI_Comm_size(MPI_COMM_WORLD, &count_));
    check_mpi(MPI_Comm_rank(MPI_COMM_WORLD, &rank_));
    HostName own{};
    int length = 0;
    check_mpi(MPI_Get_processor_name(own.data(), &length));
    std::vector<HostName> hosts(static_cast<std::size_t>(count_));
    check_mpi(MPI_Allgather(own.data(), sizeof own, MPI_BYTE, hosts.data(), sizeof own, MPI_BYTE, MPI_COMM_WORLD));
    for (const HostName& host : hosts) failures_.add_host(host.data());
    check_mpi(MPI_Comm_dup(MPI_COMM_WORLD, &control_));
    for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
      MPI_Comm communicator = MPI_COMM_NULL;
      check_mpi(MPI_Comm_dup(MPI_COMM_WORLD, &communicator));
      // Each starts with its neighbour, so that not all send to the same one at once.
      for (int i = 1; i < count_; ++i) {
        lanes_[lane].emplace_back(communicator, (rank_ + i) % count_, lane == FLOWRUN_LANE_BACKGROUND);
      }
    }
    if (const char* proxy = std::getenv("FLOWRUN_PROXY")) {
      proxy_ = pid_t(std::strtol(proxy, nullptr, 10));
      watcher_ = std::jthread([this](const std::stop_token& closing) { watch(closing); });
    }
  }

  // Under mpirun, the host works in a child of the process that mpirun kills, in order to save after that.
  bool has_lost_launcher() const { return proxy_ != 0 && ::getppid() != proxy_; }

  // Does what the launcher no longer can: it ends this process when another has died.
  void watch(const std::stop_token& closing) {
    std::optional<Heartbeat> heartbeat;
    Clock::time_point sound = Clock::now();
    std::unique_lock lock(mutex_);
    std::condition_variable_any never;
    while (!never.wait_for(lock, closing, 100ms, [&] { return closing.stop_requested(); })) {
      if (!has_lost_launcher()) {
        sound = Clock::now();
      } else if (!has_left_) {
        if (!heartbeat) heartbeat.emplace(control_, heartbeat_tag, rank_, count_);
        if (const std::optional<int> silent = heartbeat->exchange()) {
          break_off(Failure::of(FLOWRUN_FAILED,
                                failures_.name(*silent) + " has ended, and so has mpirun\n  the same command resumes",
                                *silent == 0));
        } else {
          sound = Clock::now();
        }
      }
      // NCCL and MPI_Finalize hear nothing of it, and wait on.
      if (Clock::now() - sound > (has_left_ ? 1s : longest_wind_down)) std::_Exit(has_left_ ? exit_status_ : 1);
    }
  }

  // A process that cannot be reached must not keep the others from hearing it.
  std::vector<MPI_Request> tell_all(const void* message, int length, int tag) const {
    std::vector<MPI_Request> requests(lanes_[0].size(), MPI_REQUEST_NULL);
    for (std::size_t i = 0; i < requests.size(); ++i) {
      MPI_Isend(message, length, MPI_BYTE, lanes_[0][i].peer(), tag, control_, &requests[i]);
    }
    return requests;
  }

  // The others hear of it even if it began with one of them, since some may be waiting for this process alone.
  void break_off(const Failure& failure) {
    if (failures_.set_own(failure)) tell_all(&failures_.own(), sizeof failure, failure_tag);
  }

  void hear_failures() {
    int found = 0;
    MPI_Status status{};
    while (MPI_Iprobe(MPI_ANY_SOURCE, failure_tag, control_, &found, &status) == MPI_SUCCESS && found != 0) {
      Failure failure;
      check_mpi(
          MPI_Recv(&failure, sizeof failure, MPI_BYTE, status.MPI_SOURCE, failure_tag, control_, MPI_STATUS_IGNORE));
      failures_.hear(status.MPI_SOURCE, failure);
    }
  }

  void give_up_if_hopeless(const std::vector<Route>& routes, Clock::duration idle) {
    hear_failures();
    std::vector<int> awaited;
    for (const Route& route : routes) {
      if (!route.done()) awaited.push_back(route.peer());
    }
    if (const std::optional<Failure> failure = failures_.reason_to_give_up(awaited, idle)) break_off(*failure);
    failures_.raise_own();
  }

  using HostName = std::array<char, MPI_MAX_PROCESSOR_NAME>;

  int rank_ = 0;
  int count_ = 0;
  MPI_Comm control_ = MPI_COMM_NULL;
  std::array<std::vector<Route>, 2> lanes_;

  std::mutex mutex_;
  Failures failures_;
  int exit_status_ = 0;
  bool has_left_ = false;  // after which only MPI_Finalize is called

  pid_t proxy_ = 0;
  std::jthread watcher_;
};

}  // namespace
}  // namespace flowrun::reduce

FLOWRUN_STAGE("mpi", flowrun::reduce::Mpi)
