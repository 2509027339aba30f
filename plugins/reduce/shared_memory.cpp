#include <algorithm>
#include <atomic>
#include <flowrun/stage.hpp>
#include <format>
#include <vector>

namespace flowrun::reduce {
namespace {

// Unlike std::barrier, it can be broken, so that one replica's failure does not leave the others waiting. All of its
// state is one word, so a meeting either takes place for all or for none.
class Barrier {
 public:
  void wait(std::uint32_t parties) {
    std::uint32_t before = state_.load();
    std::uint32_t now = 0;
    do {
      if ((before & broken) != 0) fail();
      now = (before & arrivals) + 1 == parties ? (before & meetings) + one_meeting : before + 1;
    } while (!state_.compare_exchange_weak(before, now));
    if ((now & arrivals) == 0) state_.notify_all();
    for (; (now & meetings) == (before & meetings); now = state_.load()) {
      if ((now & broken) != 0) fail();
      state_.wait(now);
    }
  }

  void abort() {
    state_ |= broken;
    state_.notify_all();
  }

 private:
  static constexpr std::uint32_t arrivals = 0x7FFF;
  static constexpr std::uint32_t broken = 0x8000;
  static constexpr std::uint32_t one_meeting = 0x10000;
  static constexpr std::uint32_t meetings = 0xFFFF0000;

  [[noreturn]] static void fail() { throw Error("another replica has failed"); }

  std::atomic<std::uint32_t> state_ = 0;
};

class SharedMemory {
 public:
  static void describe(Schema& schema) {
    schema.summary(
        "A transport between the replicas of one process. Sums run in the order of the ranks, so they are repeatable.");
  }

  void setup(Setup& setup) { tensors_.resize(std::size_t(setup.run["replicas"].integer())); }

  void sum(int rank, const Tensor& tensor) {
    const DType type = tensor.dtype;
    if (type != DType::of<float>() && type != DType::of<double>() && type != DType::of<std::int64_t>()) {
      throw Error("cannot sum tensors of " + type.name());
    }
    exchange(rank, tensor, [&] {
      if (type == DType::of<float>()) sum_share<float>(std::size_t(rank));
      if (type == DType::of<double>()) sum_share<double>(std::size_t(rank));
      if (type == DType::of<std::int64_t>()) sum_share<std::int64_t>(std::size_t(rank));
    });
  }

  void broadcast(int rank, const Tensor& tensor) {
    exchange(rank, tensor, [&] {
      if (rank > 0) std::ranges::copy(tensors_[0].bytes(), tensor.bytes().begin());
    });
  }

  void abort() { entry_.abort(); }

 private:
  // Between the two barriers every replica works in the others' memory, so none may leave early: only the first can
  // be broken.
  template <class Work>
  void exchange(int rank, const Tensor& tensor, const Work& work) {
    const auto replicas = std::uint32_t(tensors_.size());
    if (tensor.device_type != FLOWRUN_DEVICE_CPU) throw Error("shared memory cannot reach a tensor on a device");
    tensors_.at(std::size_t(rank)) = tensor;
    entry_.wait(replicas);
    const auto odd = std::ranges::find_if(
        tensors_, [&](const Tensor& other) { return other.dtype != tensor.dtype || other.shape != tensor.shape; });
    const std::optional<Tensor> mismatch = odd != tensors_.end() ? std::optional(*odd) : std::nullopt;
    if (!mismatch) work();
    exit_.wait(replicas);
    if (mismatch) {
      throw Error(std::format("the replicas are out of step: one exchanges {} {}, another {} {}", tensor.dtype.name(),
                              tensor.shape.text(), mismatch->dtype.name(), mismatch->shape.text()));
    }
  }

  // Each replica adds up one stretch for all, in blocks that stay in the cache.
  template <class T>
  void sum_share(std::size_t rank) const {
    constexpr std::size_t block = 2048;
    const std::size_t blocks = (tensors_[0].shape.elements() + block - 1) / block;
    const std::size_t replicas = tensors_.size();
    for (std::size_t index = blocks * rank / replicas; index < blocks * (rank + 1) / replicas; ++index) {
      const auto part = [&](std::size_t replica) { return static_cast<T*>(tensors_[replica].data) + index * block; };
      const std::size_t length = std::min(block, tensors_[0].shape.elements() - index * block);
      for (std::size_t other = 1; other < replicas; ++other) {
        std::transform(part(0), part(0) + length, part(other), part(0), std::plus<>());
      }
      for (std::size_t other = 1; other < replicas; ++other) std::copy_n(part(0), length, part(other));
    }
  }

  std::vector<Tensor> tensors_;  // by rank
  Barrier entry_;
  Barrier exit_;
};

}  // namespace
}  // namespace flowrun::reduce

FLOWRUN_STAGE("shared_memory", flowrun::reduce::SharedMemory)
