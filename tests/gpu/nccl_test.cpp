#include <atomic>
#include <flowrun/replica.hpp>
#include <thread>

#include "plugins/cuda/handles.hpp"
#include "plugins/reduce/nccl_rendezvous.hpp"
#include "runtime/device/port.hpp"
#include "runtime/plugin/host.hpp"
#include "tests/gpu/gpu_test.hpp"

namespace flowrun::test {
namespace {

using ::testing::Each;

// Numbers on a device, which reach it and leave it by its default stream.
template <class T>
class OnDevice {
 public:
  OnDevice(runtime::Port& port, std::size_t count, T value)
      : pinned_(port.make_pool(true)->acquire(count * sizeof(T))),
        memory_(port.make_pool(false)->acquire(count * sizeof(T))),
        values_(reinterpret_cast<T*>(pinned_.get()), count),
        device_(port.device().number) {
    std::ranges::fill(values_, value);
  }

  // The copy is long, so an exchange that did not wait for it would add up what was there before.
  Tensor send() const {
    cuda::check(
        cudaMemcpyAsync(memory_.get(), pinned_.get(), values_.size_bytes(), cudaMemcpyDefault, cudaStreamLegacy));
    return {memory_.get(), DType::of<T>(), {std::ssize(values_)}, FLOWRUN_DEVICE_CUDA, device_};
  }

  bool holds(T value) const {
    cuda::check(
        cudaMemcpyAsync(pinned_.get(), memory_.get(), values_.size_bytes(), cudaMemcpyDefault, cudaStreamLegacy));
    cuda::check(cudaStreamSynchronize(cudaStreamLegacy));
    return std::ranges::count(values_, value) == std::ssize(values_);
  }

 private:
  runtime::Buffer pinned_;
  runtime::Buffer memory_;
  std::span<T> values_;
  int device_;
};

class Nccl : public GpuTest {
 protected:
  template <class Body>
  void with_replicas(int count, const Body& body) {
    detail::host = &runtime::host_functions();
    runtime::Findings findings;
    const std::unique_ptr<runtime::Stage> stage = runtime::create_with_defaults("nccl", catalog, findings);
    stage->setup(Value::table({{"replicas", count}}), Value::table());
    const auto& collective = stage->ability<flowrun_collective>(FLOWRUN_COLLECTIVE);
    collective.set_timeout(stage->instance(), 60);
    std::vector<std::shared_ptr<runtime::Port>> ports(count);
    for (int rank = 0; rank < count; ++rank) ports[rank] = std::make_shared<runtime::Port>(all(), all().own()[rank]);
    std::vector<std::jthread> threads;
    for (int rank = 0; rank < count; ++rank) {
      threads.emplace_back([&, rank] {
        try {
          cuda::check(cudaSetDevice(rank));
          body(Replica{rank, count, 1, all().own()[rank].id, &collective, stage->instance()}, *ports[rank]);
        } catch (const Error& error) {
          ADD_FAILURE() << error.what();
          collective.abort(stage->instance());
        }
      });
    }
  }

  void expect_sums_in_order(int count) {
    with_replicas(count, [](const Replica& replica, runtime::Port& port) {
      const int total = replica.count * (replica.count + 1) / 2;
      const OnDevice<float> bucket(port, 3'000'001, float(replica.rank + 1));
      const OnDevice<double> moments(port, 17, replica.rank + 1);
      const OnDevice<std::int64_t> counter(port, 3, 7 + replica.rank);
      std::array<double, 2> votes{1, 1};
      replica.start_sum(bucket.send());
      replica.sum(moments.send());
      replica.sum(Tensor::over(std::span(votes)));
      EXPECT_TRUE(moments.holds(total));
      replica.broadcast(counter.send());
      EXPECT_TRUE(counter.holds(7));
      replica.finish_sums();
      EXPECT_TRUE(bucket.holds(float(total)));
      EXPECT_THAT(votes, Each(replica.count));
      replica.start_sum(bucket.send());
      replica.finish_sums();
      EXPECT_TRUE(bucket.holds(float(total * replica.count)));
    });
  }
};

TEST_F(Nccl, OnOneGpuExchangesKeepTheirPlaceInTheDefaultStream) { expect_sums_in_order(1); }

TEST_F(Nccl, OnSeveralGpusExchangesKeepTheirPlaceInTheDefaultStream) {
  REQUIRE_GPUS(2);
  expect_sums_in_order(gpus());
}

TEST_F(Nccl, ReplicasThatAreOutOfStepAllFail) {
  REQUIRE_GPUS(2);
  with_replicas(2, [](const Replica& replica, runtime::Port& port) {
    const OnDevice<float> values(port, 2 + replica.rank, 1);
    EXPECT_THAT(message_of<Error>([&] { replica.sum(values.send()); }), mentions("out of step"));
  });
}

TEST_F(Nccl, ASumThatMeetsABroadcastFailsInBoth) {
  REQUIRE_GPUS(2);
  with_replicas(2, [](const Replica& replica, runtime::Port& port) {
    const OnDevice<float> values(port, 2, 1);
    const Tensor tensor = values.send();
    EXPECT_THAT(message_of<Error>([&] { replica.rank == 0 ? replica.sum(tensor) : replica.broadcast(tensor); }),
                mentions("out of step", "broadcasts"));
    EXPECT_TRUE(values.holds(1));
  });
}

TEST_F(Nccl, AbortReleasesThoseWhoWaitAndLeavesEarlierSumsSound) {
  REQUIRE_GPUS(2);
  with_replicas(2, [](const Replica& replica, runtime::Port& port) {
    const OnDevice<float> values(port, 1'000'000, 1);
    const Tensor tensor = values.send();
    replica.start_sum(tensor);
    if (replica.rank == 1) {
      replica.collective->abort(replica.collective_instance);
    } else {
      EXPECT_THAT(message_of<Error>([&] { replica.sum(tensor); }), mentions("another replica has failed"));
    }
    replica.finish_sums();
    EXPECT_TRUE(values.holds(2));
  });
}

// That is what keeps a replica from allocating between the starts of two kernels.
TEST_F(Nccl, AtARendezvousOneActsOnceAllHaveArrivedAndNoneLeavesBefore) {
  constexpr int parties = 4;
  constexpr int meetings = 200;
  reduce::Rendezvous rendezvous;
  std::atomic<int> arrivals = 0;
  std::atomic<int> actions = 0;
  const auto attend = [&] {
    for (int meeting = 1; meeting <= meetings; ++meeting) {
      ++arrivals;
      rendezvous.meet(parties, [&] {
        std::this_thread::yield();
        EXPECT_EQ(arrivals.load(), meeting * parties);
        ++actions;
      });
      EXPECT_EQ(actions.load(), meeting);
    }
  };
  std::vector<std::jthread> threads(parties);
  for (std::jthread& thread : threads) thread = std::jthread(attend);
  threads.clear();
  EXPECT_EQ(actions.load(), meetings);
}

}  // namespace
}  // namespace flowrun::test
