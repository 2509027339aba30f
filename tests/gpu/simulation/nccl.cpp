// Blocking NCCL in shared memory, which reaches other processes on this host too. The calls of a group take effect at
// its end. That waits for all ranks when they join, and again at their first exchange. A rank whose exchange is not the
// others' gets an error, where the real one would hang or mix them up. An abort during a call ends the process, where
// the real one would use freed memory.
//
// SIMULATED_NCCL_FAULT=hang or =error spoils the 40th exchange on its stream. With =start, the call that is to start it
// never returns, and with =join, nor does the one that makes the communicators.
#include <fcntl.h>
#include <nccl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <format>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "plugins/reduce/addition.hpp"
#include "tests/gpu/simulation/stream.hpp"

namespace {

using flowrun::DType;
constexpr std::size_t piece_bytes = 1 << 20;
constexpr int faulty_exchange = 40;

bool is_set(const char* variable, std::string_view value) {
  const char* found = std::getenv(variable);
  return found != nullptr && found == value;
}

bool has_fault(std::string_view name) { return is_set("SIMULATED_NCCL_FAULT", name); }

void doze() { std::this_thread::sleep_for(std::chrono::microseconds(20)); }

struct Post {
  std::atomic<int> calls;  // that have reached the end of their group: one to join, and one for each exchange
  std::atomic<std::int64_t> meetings;
  std::size_t bytes;
  alignas(64) std::array<char, piece_bytes> piece;
};
using Board = std::array<Post, 3>;

struct Member {
  Member(const char* file, int own_rank, int all) : rank(own_rank), count(all) {
    const int descriptor = ::open(file, O_RDWR);
    board = static_cast<Board*>(::mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0));
    ::close(descriptor);
  }
  ~Member() { ::munmap(board, sizeof(Board)); }

  // False once it is aborted.
  bool meet(bool ever = true) const {
    const std::int64_t number = ever ? ++(*board)[rank].meetings : std::numeric_limits<std::int64_t>::max();
    for (int other = 0; other < count; ++other) {
      while ((*board)[other].meetings < number && !aborted) doze();
    }
    return !aborted;
  }

  // On the calling thread, which nothing can release.
  void await_the_others() const {
    const int call = (*board)[rank].calls;
    while ((call == 1 && has_fault("join")) || (call == 1 + faulty_exchange && has_fault("start"))) doze();
    for (int other = 0; other < count && call <= 2; ++other) {
      while ((*board)[other].calls < call) doze();
    }
  }

  bool strikes() {
    if (++exchanges != faulty_exchange || rank != count - 1) return false;
    if (has_fault("error")) state = ncclRemoteError;
    return has_fault("error") || has_fault("hang");
  }

  // A broadcast is a sum of the first rank's alone.
  void exchange(char* data, std::size_t bytes, DType type, bool adds) {
    if (strikes() && !meet(false)) return;
    for (std::size_t start = 0; start < bytes; start += piece_bytes) {
      const std::size_t length = std::min(piece_bytes, bytes - start);
      (*board)[rank].bytes = bytes;
      std::memcpy((*board)[rank].piece.data(), data + start, length);
      if (!meet()) return;
      std::vector<void*> terms;
      for (Post& post : std::span(*board).first(count)) {
        if (post.bytes != bytes) state = ncclInvalidUsage;
        terms.push_back(post.piece.data());
      }
      void* const target = data + start;
      if (adds && count > 1) {
        flowrun::reduce::add_up(type, terms, {&target, 1}, 0, length / type.bytes());
      } else {
        std::memcpy(target, terms[0], length);
      }
      if (!meet(state == ncclSuccess)) return;
    }
  }

  int rank;
  int count;
  int device = flowrun::simulation::current_device();
  Board* board;
  int exchanges = 0;
  std::atomic<bool> in_call = false;
  std::atomic<bool> aborted = false;
  std::atomic<ncclResult_t> state = ncclSuccess;
};

DType type_of(ncclDataType_t type) {
  if (type == ncclFloat32) return DType::of<float>();
  if (type == ncclFloat64) return DType::of<double>();
  if (type == ncclInt64) return DType::of<std::int64_t>();
  return type == ncclBfloat16 ? DType{FLOWRUN_BFLOAT, 16} : DType{};
}

struct Call {
  std::shared_ptr<Member> member;
  std::function<void()> launch;  // empty for joining
};

thread_local int group_depth = 0;
thread_local std::vector<Call> group_calls;

// A call outside a group is a group of its own.
ncclResult_t submit(Call call) {
  ncclGroupStart();
  call.member->in_call = true;
  group_calls.push_back(std::move(call));
  return ncclGroupEnd();
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
struct ncclComm {
  std::shared_ptr<Member> member;

  ncclResult_t start(void* data, std::size_t count, DType type, bool adds, cudaStream_t stream) const {
    if (stream->device != member->device) return ncclInvalidArgument;
    const auto work = [=, own = member] { own->exchange(static_cast<char*>(data), count * type.bytes(), type, adds); };
    return submit({member, [stream, work] { stream->add(work); }});
  }
};

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "a simulated error"; }
const char* ncclGetLastError(ncclComm_t /*communicator*/) { return "no more is known"; }

ncclResult_t ncclGroupStart() {
  ++group_depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (group_depth == 0) return ncclInvalidUsage;
  if (--group_depth > 0) return ncclSuccess;
  const std::vector<Call> calls = std::exchange(group_calls, {});
  for (const Call& call : calls) ++(*call.member->board)[call.member->rank].calls;
  for (const Call& call : calls) call.member->await_the_others();
  for (const Call& call : calls) {
    if (call.launch) call.launch();
    call.member->in_call = false;
  }
  // As in the real one, this variable overrides what a communicator was made with.
  return is_set("NCCL_COMM_BLOCKING", "0") ? ncclInProgress : ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const int descriptor = ::memfd_create("simulated NCCL", 0);
  std::format_to(&id->internal[0], "/proc/{}/fd/{}{}", ::getpid(), descriptor, char{});
  return ::ftruncate(descriptor, sizeof(Board)) == 0 ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* communicator, int count, ncclUniqueId id, int rank,
                                    ncclConfig_t* settings) {
  if (settings != nullptr && settings->blocking == 0) return ncclInvalidArgument;
  *communicator = new ncclComm{std::make_shared<Member>(&id.internal[0], rank, count)};
  return submit({(*communicator)->member, {}});
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* state) {
  *state = communicator->member->state;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  if (communicator->member->in_call) {
    std::fputs("simulated NCCL: a communicator is aborted during a call\n", stderr);
    std::abort();
  }
  communicator->member->aborted = true;
  delete communicator;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* /*from*/, void* to, size_t count, ncclDataType_t type, ncclRedOp_t /*operation*/,
                           ncclComm_t communicator, cudaStream_t stream) {
  return communicator->start(to, count, type_of(type), true, stream);
}

ncclResult_t ncclBroadcast(const void* /*from*/, void* to, size_t count, ncclDataType_t type, int /*root*/,
                           ncclComm_t communicator, cudaStream_t stream) {
  return communicator->start(to, count, type_of(type), false, stream);
}
// NOLINTEND(readability-identifier-naming)
