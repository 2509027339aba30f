// Plans a data path's slices, has its flow make them, and hands them to the replicas in order.
#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/base/budget.hpp"
#include "runtime/device/uploader.hpp"
#include "runtime/pipeline/flow.hpp"

namespace flowrun::runtime {

struct Delivery {
  Position position;
  Record batch;                  // without fields if the slice has no sample
  std::vector<Planned> planned;  // of a slice; those that have arrived are its rows
};

class Pipeline {
 public:
  // Makes the slices of this process's replicas, which it counts from 0. Their attributes tell of the `cuts`.
  Pipeline(Engine& engine, const DataPath& path, const Budget& budget, Cuts cuts = {});
  ~Pipeline();
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  // Plans that many batches, across epochs if need be. All of an earlier call's must have been taken.
  // With `first_replica`, it makes the slices of another process's replicas.
  void start(Position from, std::int64_t batches, std::optional<int> first_replica = std::nullopt);

  // Of a single replica: plans no more. True while slices are left to take.
  bool wind_down();

  // Whether `take` would return or throw at once.
  bool is_ready_within(int replica, Clock::duration patience);

  struct Wait {
    bool is_over = false;
    std::size_t samples = 0;  // of the slice, if it is there
    double copying = 0;       // seconds for which it was only on its way to the device
  };

  // Both wait for the replica's next slice, and throw the engine's error if it will never come.
  Wait wait(int replica, Clock::duration patience);
  Delivery take(int replica);

  // All replicas' next slices as one batch.
  Delivery take_batch();

  // Starts no more work. Reads that wait for the storage to come back give up.
  void close() { flow_.prefetcher().close(); }

  // While a read hangs, the destructor would too.
  bool is_reading() const { return flow_.prefetcher().is_reading(); }

  Work& work() { return work_; }

 private:
  struct DeviceFeed {
    DeviceUploader uploader;
    bool busy = false;
  };

  void finish(Slice& slice);
  void upload(DeviceFeed& feed, Slice& slice);

  // These run under the lock.
  bool is_ready(int replica) const;
  bool wait_and_book(std::unique_lock<std::mutex>& lock, int replica, Clock::time_point deadline);
  void fit_into_memory(const Record& slice);
  std::size_t depth() const;  // slices per replica, being made or finished
  void cover_blocks();
  void advance();
  void start_uploads();
  bool admit_slice();

  Engine& engine_;
  const DataPath& path_;
  Budget budget_;
  Cuts cuts_;
  std::shared_ptr<BufferPool> pool_;
  std::deque<DeviceFeed> feeds_;  // by replica, unless on the CPU
  Work work_;

  std::mutex mutex_;  // taken for each slice, and for no sample
  std::condition_variable_any slice_finished_;
  std::vector<std::deque<Slice>> slices_;  // by replica
  std::size_t memory_;                     // a limit that `fitting_depth_` does not reflect yet, or 0
  std::size_t fitting_depth_;
  Position next_position_;
  int first_replica_ = 0;
  int next_replica_ = 0;
  std::int64_t batches_left_ = 0;
  std::int64_t batches_admitted_ = 0;  // since `start`
  std::int64_t booked_tick_ = 0;       // the last at which a replica was found waiting

  Flow flow_;
};

}  // namespace flowrun::runtime
