#include <deque>
#include <flowrun/contracts/run.hpp>
#include <flowrun/stage.hpp>

#include "plugins/reduce/background_reducer.hpp"
#include "plugins/reduce/communicator.hpp"

namespace flowrun::reduce {
namespace {

class SharedMemory {
 public:
  static void describe(Schema& schema) {
    schema.summary(
        "A transport for tensors in main memory: shared memory within a process, and MPI or TCP between processes. "
        "Sums run in the order of the ranks, so they are repeatable.");
  }

  void setup(Setup& setup) {
    processes_ = setup.node.processes();
    const auto replicas = std::size_t(contract::run_of(setup).replicas / processes_.count());
    for (const int lane : {FLOWRUN_LANE_URGENT, FLOWRUN_LANE_BACKGROUND}) {
      communicators_.emplace_back(lane, replicas, processes_);
    }
    for (std::size_t replica = 0; replica < replicas; ++replica) {
      reducers_.emplace_back(
          [this, replica](const Tensor& tensor) { communicators_[FLOWRUN_LANE_BACKGROUND].sum(replica, tensor); });
    }
  }

  void sum(int rank, const Tensor& tensor) { communicators_[FLOWRUN_LANE_URGENT].sum(local(rank), tensor); }
  void broadcast(int rank, const Tensor& tensor) { communicators_[FLOWRUN_LANE_URGENT].broadcast(local(rank), tensor); }
  void start_sum(int rank, const Tensor& tensor) { reducers_[local(rank)].start(tensor); }

  void finish_sums(int rank) {
    if (const std::exception_ptr error = reducers_[local(rank)].drain()) std::rethrow_exception(error);
  }

  void abort() {
    processes_.abort(FLOWRUN_FAILED, "a replica has failed");
    for (Communicator& communicator : communicators_) communicator.abort();
    for (BackgroundReducer& reducer : reducers_) reducer.drain();
  }

 private:
  std::size_t local(int rank) const { return std::size_t(rank) % reducers_.size(); }

  Processes processes_;
  std::deque<Communicator> communicators_;
  std::deque<BackgroundReducer> reducers_;  // by replica of this process
};

}  // namespace
}  // namespace flowrun::reduce

FLOWRUN_STAGE("shared_memory", flowrun::reduce::SharedMemory)
