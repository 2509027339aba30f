#include <algorithm>
#include <flowrun/contracts/run.hpp>
#include <flowrun/stage.hpp>
#include <optional>
#include <vector>

#include "plugins/reduce/mismatch.hpp"
#include "plugins/reduce/nccl_links.hpp"
#include "plugins/reduce/nccl_rendezvous.hpp"

namespace flowrun::reduce {
namespace {

class Nccl {
 public:
  static void describe(Schema& schema) {
    schema.summary(
        "A transport for tensors on NVIDIA GPUs, within a process and between processes. Each replica needs a GPU of "
        "its own.");
    schema.plugin("host", FLOWRUN_COLLECTIVE, "The transport for tensors in main memory.", "shared_memory")
        .operational();
  }

  void setup(Setup& setup) {
    std::tie(host_, host_instance_) = setup.node.child<flowrun_collective>("host");
    const Processes processes = setup.node.processes();
    tensors_.resize(std::size_t(contract::run_of(setup).replicas / processes.count()));
    operations_.resize(tensors_.size());
    links_ = std::make_unique<NcclLinks>(processes, tensors_.size());
  }

  void set_timeout(double seconds) {
    links_->set_timeout(seconds);
    if (host_->set_timeout != nullptr) host_->set_timeout(host_instance_, seconds);
  }

  void sum(int rank, const Tensor& tensor) {
    if (tensor.device_type == FLOWRUN_DEVICE_CPU) return on_host(rank).sum(tensor);
    start(Operation::sum, local(rank), tensor);
    links_->lead_default_stream(local(rank));
  }

  void broadcast(int rank, const Tensor& tensor) {
    if (tensor.device_type == FLOWRUN_DEVICE_CPU) return on_host(rank).broadcast(tensor);
    start(Operation::broadcast, local(rank), tensor);
    links_->lead_default_stream(local(rank));
  }

  void start_sum(int rank, const Tensor& tensor) {
    if (tensor.device_type == FLOWRUN_DEVICE_CPU) return on_host(rank).start_sum(tensor);
    start(Operation::sum, local(rank), tensor);
  }

  void finish_sums(int rank) {
    on_host(rank).finish_sums();
    links_->lead_default_stream(local(rank));
  }

  void abort() {
    host_->abort(host_instance_);
    rendezvous_.abort();
    links_->abort();
  }

 private:
  std::size_t local(int rank) const { return std::size_t(rank) % tensors_.size(); }
  Replica on_host(int rank) const { return {.rank = rank, .collective = host_, .collective_instance = host_instance_}; }

  // The kernels of an exchange wait for each other. A replica that went on before all were started could allocate or
  // load a kernel, which waits for its device and can keep the others from starting theirs. LibTorch does both without
  // the host's lock. So the last replica to arrive starts all kernels, and the others wait for that.
  void start(Operation operation, std::size_t replica, const Tensor& tensor) {
    if (tensor.device_type != FLOWRUN_DEVICE_CUDA) throw Error("NCCL reaches only NVIDIA GPUs");
    links_->follow_default_stream(replica, tensor.device_id);
    tensors_[replica] = tensor;
    operations_[replica] = operation;
    rendezvous_.meet(tensors_.size(), [&] {
      if (const std::optional<Error> mismatch = find_mismatch(tensors_, tensor)) throw Error(*mismatch);
      if (std::ranges::count(operations_, operation) != std::ssize(operations_)) {
        throw Error("the replicas are out of step: one adds a tensor up, another broadcasts it");
      }
      links_->start(replica, operation, tensors_);
    });
  }

  const flowrun_collective* host_ = nullptr;
  void* host_instance_ = nullptr;
  std::unique_ptr<NcclLinks> links_;
  std::vector<Tensor> tensors_;  // by replica of this process
  std::vector<Operation> operations_;
  Rendezvous rendezvous_;
};

}  // namespace
}  // namespace flowrun::reduce

FLOWRUN_STAGE("nccl", flowrun::reduce::Nccl)
