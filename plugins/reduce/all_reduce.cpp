#include <flowrun/stage.hpp>

class AllReduce {
 public:
  static void describe(flowrun::Schema& schema) {
    schema.summary(
        "Let the replicas add up their gradients and BatchNorm statistics. With one replica it does nothing.");
    schema.plugin("transport", FLOWRUN_COLLECTIVE, "How they reach each other.", "shared_memory").operational();
  }

  void setup(flowrun::Setup& setup) {
    std::tie(transport_, instance_) = setup.node.child<flowrun_collective>("transport");
  }

  void sum(int rank, const flowrun::Tensor& tensor) const { link(rank).sum(tensor); }
  void broadcast(int rank, const flowrun::Tensor& tensor) const { link(rank).broadcast(tensor); }
  void abort() const { transport_->abort(instance_); }

 private:
  flowrun::Replica link(int rank) const {
    return {.rank = rank, .collective = transport_, .collective_instance = instance_};
  }

  const flowrun_collective* transport_ = nullptr;
  void* instance_ = nullptr;
};

FLOWRUN_STAGE("all_reduce", AllReduce)
