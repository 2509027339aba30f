#include "plugins/reduce/nccl_links.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <flowrun/accelerator.hpp>
#include <string_view>
#include <utility>

#include "formats/formatted.hpp"

namespace flowrun::reduce {
namespace {

using namespace std::chrono_literals;
using cuda::check;

void check(ncclResult_t result) {
  if (result == ncclSuccess) return;
  // The kernels might then reach their streams after the event that is meant to follow them.
  if (result == ncclInProgress) {
    throw Error("NCCL returns before it has started its work\n  unset NCCL_COMM_BLOCKING, in nccl.conf too");
  }
  throw Error(formatted("NCCL fails with \"{}\": {}\n  NCCL_DEBUG=WARN says more; the same command resumes",
                        ncclGetErrorString(result), ncclGetLastError(nullptr)));
}

ncclDataType_t type_of(const Tensor& tensor) {
  if (tensor.dtype == DType::of<float>()) return ncclFloat32;
  if (tensor.dtype == DType::of<double>()) return ncclFloat64;
  if (tensor.dtype == DType::of<std::int64_t>()) return ncclInt64;
  if (tensor.dtype == DType{FLOWRUN_BFLOAT, 16}) return ncclBfloat16;
  throw Error("NCCL cannot add tensors of " + tensor.dtype.name());
}

std::string silence(std::string_view verb, double seconds) {
  return formatted(
      "an exchange between the GPUs has not {} in {:g} s\n  if one is only slow, raise the all_reduce node's "
      "`timeout`; NCCL_DEBUG=INFO shows how they are connected; the same command resumes",
      verb, seconds);
}

// How long a counter has kept its value. It counts ticks, so time for which the process was suspended is left out.
class Standstill {
 public:
  static constexpr std::chrono::milliseconds tick{100};

  // Once for each tick.
  std::chrono::milliseconds at(std::int64_t counter) {
    ticks_ = std::exchange(counter_, counter) == counter ? ticks_ + 1 : 0;
    return ticks_ * tick;
  }

 private:
  std::int64_t counter_ = 0;
  std::int64_t ticks_ = 0;
};

[[noreturn]] void end_process(const std::string& reason) {
  std::fprintf(stderr, "%s\n", reason.c_str());
  std::_Exit(1);
}

}  // namespace

NcclLinks::NcclLinks(const Processes& processes, std::size_t replicas) : processes_(processes), links_(replicas) {
  settings_.blocking = 1;
}

// All have agreed on the last step by now, so nothing is under way, and unlike ncclCommDestroy this waits for no one.
NcclLinks::~NcclLinks() {
  watcher_ = {};
  abort();
}

void NcclLinks::follow_default_stream(std::size_t replica, int device) {
  check_sound();
  Link& link = links_[replica];
  check(cudaSetDevice(device));
  if (link.device < 0) {
    link.stream = cuda::make_stream();
    for (cuda::Event* event : {&link.inputs_ready, &link.results_ready, &link.probe}) *event = cuda::make_event();
    link.device = device;
  }
  if (device != link.device) {
    throw Error(formatted("a replica on cuda:{} exchanges a tensor on cuda:{}", link.device, device));
  }
  check(cudaEventRecord(link.inputs_ready.get(), cudaStreamLegacy));
  check(cudaStreamWaitEvent(link.stream.get(), link.inputs_ready.get(), cudaEventWaitDefault));
}

void NcclLinks::lead_default_stream(std::size_t replica) {
  check_sound();
  const Link& link = links_[replica];
  if (link.device < 0) return;
  check(cudaSetDevice(link.device));
  check(cudaEventRecord(link.results_ready.get(), link.stream.get()));
  check(cudaStreamWaitEvent(cudaStreamLegacy, link.results_ready.get(), cudaEventWaitDefault));
}

void NcclLinks::start(std::size_t caller, Operation operation, std::span<const Tensor> tensors) {
  const ncclDataType_t type = operation == Operation::sum ? type_of(tensors[0]) : ncclUint8;
  const std::size_t count = tensors[0].shape.elements() * (operation == Operation::sum ? 1 : tensors[0].dtype.bytes());
  // In this order, since whoever allocates may be waiting for an exchange that only the watcher can end.
  const DeviceLock no_allocations;
  const std::scoped_lock lock(mutex_);
  check_sound();
  if (aborted_) throw Error("another replica has failed");
  try {
    if (!connected_) connect(caller);
    for_all_at_once([&](Link& link, std::size_t replica) {
      void* data = tensors[replica].data;
      return operation == Operation::sum
                 ? ncclAllReduce(data, data, count, type, ncclSum, link.communicator, link.stream.get())
                 : ncclBroadcast(data, data, count, type, 0, link.communicator, link.stream.get());
    });
  } catch (const Error& error) {
    break_off(error.what());
    throw;
  }
}

void NcclLinks::connect(std::size_t caller) {
  ncclUniqueId id{};
  const bool first = processes_.rank() == 0;
  if (first) check(ncclGetUniqueId(&id));
  const flowrun_bytes whole{&id, sizeof id};
  const std::vector<flowrun_bytes> outgoing(std::size_t(processes_.count()), first ? whole : flowrun_bytes{});
  std::vector<flowrun_bytes> incoming(outgoing.size());
  incoming[0] = whole;
  processes_.trade(FLOWRUN_LANE_URGENT, outgoing, incoming);

  last_resort_ = std::jthread([this](const std::stop_token& closing) { end_if_stuck(closing); });
  const auto own = int(links_.size());
  for_all_at_once([&](Link& link, std::size_t replica) {
    if (cudaSetDevice(link.device) != cudaSuccess) return ncclUnhandledCudaError;
    return ncclCommInitRankConfig(&link.communicator, own * processes_.count(), id,
                                  own * processes_.rank() + int(replica), &settings_);
  });
  check(cudaSetDevice(links_[caller].device));
  for (Link& link : links_) link.probed = Clock::now();
  connected_ = true;
  looks_ = 1;
  watcher_ = std::jthread([this](const std::stop_token& closing) { watch(closing); });
}

// Returns once NCCL has put all of it on the streams. That waits for the other processes when it makes the
// communicators, and again at the first exchange by each of its algorithms, for which it connects only then.
template <class Call>
void NcclLinks::for_all_at_once(const Call& call) {
  check(ncclGroupStart());
  ++calls_;
  ncclResult_t result = ncclSuccess;
  for (std::size_t replica = 0; replica < links_.size() && result == ncclSuccess; ++replica) {
    result = call(links_[replica], replica);
  }
  const ncclResult_t result_of_group = ncclGroupEnd();
  ++calls_;
  check(result);
  check(result_of_group);
}

// An exchange that never ends holds up the probe behind it.
void NcclLinks::look_for_faults() {
  for (const Link& link : links_) {
    ncclResult_t state = ncclSuccess;
    check(ncclCommGetAsyncError(link.communicator, &state));
    check(state);
  }
  for (Link& link : links_) {
    check(cudaSetDevice(link.device));
    const cudaError_t state = cudaEventQuery(link.probe.get());
    if (state == cudaErrorNotReady) {
      if (Clock::now() - link.probed > timeout_) throw Error(silence("ended", timeout_.count()));
      continue;
    }
    check(state);
    check(cudaEventRecord(link.probe.get(), link.stream.get()));
    link.probed = Clock::now();
  }
}

void NcclLinks::watch(const std::stop_token& closing) {
  std::condition_variable_any pause;
  std::unique_lock lock(mutex_);
  while (!pause.wait_for(lock, closing, 100ms, [&] { return closing.stop_requested() || aborted_; })) {
    try {
      look_for_faults();
    } catch (const Error& error) {
      break_off(error.what());
    }
    ++looks_;
  }
  looks_ = 0;
}

// For what no abort can mend: a thread that is stuck in NCCL, and a watcher whose call to CUDA waits behind another
// thread's, which in turn waits for an exchange that hangs. So this calls neither, and takes no lock of theirs.
void NcclLinks::end_if_stuck(const std::stop_token& closing) const {
  std::mutex unshared;
  std::condition_variable_any pause;
  std::unique_lock lock(unshared);
  Standstill caller;
  Standstill watcher;
  while (!pause.wait_for(lock, closing, Standstill::tick, [&] { return closing.stop_requested(); })) {
    const std::int64_t calls = calls_;
    const std::int64_t looks = looks_;
    if (caller.at(calls) > timeout_ && calls % 2 == 1) end_process(silence("started", timeout_.count()));
    if (watcher.at(looks) > 2 * timeout_ + 60s && looks > 0) end_process(silence("ended", timeout_.count()));
  }
}

// An abort lets the kernels end with whatever they have, so the failure is noted first. It may wait for the other
// communicators' aborts, so each gets a thread.
void NcclLinks::break_off(const std::string& failure) {
  aborted_ = true;
  if (!failure.empty() && !failed_) {
    failure_ = failure;
    failed_ = true;
  }
  std::vector<std::jthread> threads;
  for (Link& link : links_) {
    if (link.communicator == nullptr) continue;
    threads.emplace_back([&link] {
      cudaSetDevice(link.device);
      ncclCommAbort(std::exchange(link.communicator, nullptr));
    });
  }
}

void NcclLinks::abort() {
  aborted_ = true;
  const std::scoped_lock lock(mutex_);
  const auto is_busy = [](const Link& link) {
    return link.communicator != nullptr && cudaStreamQuery(link.stream.get()) == cudaErrorNotReady;
  };
  const Clock::time_point began = Clock::now();
  bool busy = false;
  while ((busy = std::ranges::any_of(links_, is_busy)) && Clock::now() - began < std::min<Seconds>(timeout_, 10s)) {
    std::this_thread::sleep_for(1ms);
  }
  break_off(busy ? "another replica has failed" : "");
}

void NcclLinks::check_sound() const {
  if (failed_) throw Error(failure_);
}

}  // namespace flowrun::reduce
