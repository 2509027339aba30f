#include <algorithm>
#include <flowrun/contracts/run.hpp>
#include <flowrun/contracts/stream.hpp>
#include <flowrun/stage.hpp>

class AllReduce {
 public:
  void describe(flowrun::Schema& schema) {
    schema.summary(
        "Let the replicas add up their gradients, bucket by bucket while the backward pass goes on, and their "
        "BatchNorm statistics. With one replica it does nothing.");
    schema
        .plugin("transport", FLOWRUN_COLLECTIVE, "How they reach each other. On GPUs the default is `nccl`.",
                "shared_memory")
        .default_on_device("nccl")
        .operational();
    schema
        .param("bucket_size", bucket_size_,
               "A bucket is sent once it holds this much. If not set, a sixteenth of the gradients, 25 MiB at most, "
               "and less towards the last.")
        .at_least(1)
        .operational();
    schema.param("wire", wire_, "The type that gradients are sent in. `bf16` halves the bytes, and keeps 3 digits.")
        .one_of({"float32", "bf16"});
    schema
        .param("local_steps", local_steps_,
               "Train asynchronously: each replica follows its own gradients, and the weights are averaged in the "
               "background once in that many steps. The result then depends on the number of replicas.")
        .between(1, 1e6);
    schema.param("timeout", timeout_, "How long to wait for a process or a GPU that is silent, as a time.")
        .above(0)
        .operational();
  }

  void setup(flowrun::Setup& setup) {
    std::tie(transport_, instance_) = setup.node.child<flowrun_collective>("transport");
    if (timeout_.unit != flowrun::Interval::Unit::seconds) {
      throw flowrun::Refusal("`timeout` must be a time\n  as in timeout = \"10 min\"");
    }
    if (local_steps_ && wire_ == "bf16") {
      throw flowrun::Refusal(
          "`local_steps` sends weights, which bf16 would round too coarsely\n  remove one of the two");
    }
    if (transport_->set_timeout != nullptr) transport_->set_timeout(instance_, timeout_.count);
    const flowrun::contract::Run run = flowrun::contract::run_of(setup);
    if (run.replicas == 1) return;
    flowrun::contract::Exchange exchange{.wire = wire_, .timeout = timeout_.count, .local_steps = local_steps_};
    if (bucket_size_) exchange.bucket_bytes = bucket_size_->count;
    set_key(setup.stream, &flowrun::contract::Stream::exchange, exchange);
    if (wire_ == "bf16") {
      setup.warn("with wire = \"bf16\", the replicas' gradients agree with one replica's to about 1% only");
    }
    suggest_remedies(setup, run);
    if (!local_steps_) return;
    setup.warn(
        "with local_steps, BatchNorm is local, and the result depends on the number of replicas and on where a run was "
        "resumed");
  }

  void sum(int rank, const flowrun::Tensor& tensor) const { link(rank).sum(tensor); }
  void broadcast(int rank, const flowrun::Tensor& tensor) const { link(rank).broadcast(tensor); }
  void start_sum(int rank, const flowrun::Tensor& tensor) const { link(rank).start_sum(tensor); }
  void finish_sums(int rank) const { link(rank).finish_sums(); }
  void abort() const { transport_->abort(instance_); }

 private:
  void suggest_remedies(flowrun::Setup& setup, const flowrun::contract::Run& run) const {
    const bool has_a_wire = run.processes > 1 || run.device != "cpu";
    if (has_a_wire && wire_ != "bf16" && !local_steps_) {
      setup.suggest({{"exchange"}, "send half the bytes, in a new run", {run.node + ".wire=bf16"}});
    }
    setup.suggest(
        {{"exchange"}, "exchange less often, with a larger batch at " + run.batcher + " and a rate to match"});
    if (wire_ == "bf16" || setup.stream[&flowrun::contract::Stream::always_synchronous].flag()) return;
    setup.suggest({{"exchange"},
                   "average the weights only now and then, which changes the result",
                   {run.node + ".local_steps=" + std::to_string(std::max(8, 2 * local_steps_.value_or(0)))}});
  }

  flowrun::Replica link(int rank) const {
    return {.rank = rank, .collective = transport_, .collective_instance = instance_};
  }

  std::optional<flowrun::Bytes> bucket_size_;
  std::string wire_ = "float32";
  std::optional<int> local_steps_;
  flowrun::Interval timeout_{600, flowrun::Interval::Unit::seconds};

  const flowrun_collective* transport_ = nullptr;
  void* instance_ = nullptr;
};

FLOWRUN_STAGE("all_reduce", AllReduce)
